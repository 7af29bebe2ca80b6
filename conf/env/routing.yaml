# Which language model should answer a prompt? env.name is llmrouter or paretobandit. See docs/routing.md.
_target_: bandit_sweep.envs.routing.Routing
name: llmrouter
cost_weight: 0  # agents maximise the score less this times the cost
budget: null  # the most that a prompt may cost, on average over the run
encoder: sentence-transformers/all-MiniLM-L6-v2
components: 32
shuffle: true
coding: one_hot
scaling: robust
intercept: true
fitted_regret: false
prefers:
  model:  # as for env=table
    width: 64
    hidden_layers: 1
data:
  llmrouter:  # Its test.json is left out: 119 of its 500 prompts are also in train.json.
    files:
      - name: llmrouter/train.json
        sha256: ad3ae70149998f02cbf0dd4557ccb6afcf365ac9391b7371329ffc22201e90e3
        urls: [https://raw.githubusercontent.com/ulab-uiuc/LLMRouter/4e7a796942ce26e9d5f2b93191c7c2585c99c2e3/data/dcrouter_preprocessed/train.json]
    prompt: question
    models:
      - codegemma-7b
      - gemma-2-9b-it
      - llama-3.1-8b-instruct
      - llama-3.1-nemotron-51b-instruct
      - llama-3.3-nemotron-super-49b-v1
      - llama3-chatqa-1.5-8b
      - llama3-chatqa-1.5-70b
      - mistral-7b-instruct-v0.3
      - qwen2.5-7b-instruct
    # Dollars a million tokens, from default_llm.json at the same commit. The table has no cost for a prompt.
    prices: [0.2, 0.1, 0.2, 0.9, 0.9, 0.2, 0.9, 0.2, 0.2]
  paretobandit:  # A cost is the dollars for that prompt. Rows 0 to 1,784 are those of val.jsonl.
    files:
      - name: paretobandit/val.jsonl
        sha256: 9590556ee832bb8e27b0e838eb4fd6b656e69e39c99ef067fc6379abc7f168ef
        urls: [https://raw.githubusercontent.com/ParetoBandit/ParetoBandit/72ccbefe5cb858c95e00368e2b68de3c2b28a2ee/data_collection/rewards/val.jsonl]
      - name: paretobandit/test.jsonl
        sha256: b2f7e0e034902d254b3620770d98824cb932ad9cbecd38b9ce00345620a70665
        urls: [https://raw.githubusercontent.com/ParetoBandit/ParetoBandit/72ccbefe5cb858c95e00368e2b68de3c2b28a2ee/data_collection/rewards/test.jsonl]
    prompt: prompt
    models: [meta-llama/llama-3.1-8b-instruct, mistralai/mistral-large-2512, google/gemini-2.5-pro]
    prices: null
