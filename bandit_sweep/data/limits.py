"""What a user's file may hold. docs/your-data.md states these."""

ARMS = 1_000  # classes of a label, reward columns, or arms on offer in one logged event
CANDIDATES = 10_000  # documents of one query, or items that pools are drawn from
CATEGORIES = 1_000  # of a text column that env.categorical does not name
WIDTH = 10_000  # features of a context, once encoded; also columns of a file
LINE = 1_000_000  # characters
SWELLING = 100  # the size of what an archive or a workbook holds, over its own
SMALL_FILE = 50 * 10**6  # bytes, up to which it may swell further
SMALL_WORKBOOK = 5 * 10**6  # the same for a workbook's XML, which takes far more memory to parse
WORKBOOK = 2 * 10**9  # bytes of XML
JSON_LIST = 5 * 10**8  # characters, as a list is parsed at once
REWARD = 1e15  # in size; networks square it in float32
PROPENSITY = 1e-100  # the least; its inverse is squared

BATCH_CELLS = 2**21  # of a table, held in memory at once
