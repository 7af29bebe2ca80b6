# Thirty classification tables of the Penn Machine Learning Benchmarks, each pinned to a commit and a checksum.
# The label follows the features. `categorical` counts columns from 0; PMLB stores categories as integers, and these
# lists are model-labelled. Choose settings on the `tuning` half, and report on the `test` half.
cmc:
  half: tuning
  rows: 1473
  features: 9
  categorical: []
  classes: [1, 2, 3]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/_deprecated_cmc/_deprecated_cmc.tsv.gz
  sha256: ab5d7d023fe766a4a0724b99621cd18cf0a3c644db3b7599a604d6b68a30511f
  text_sha256: 0bdc58c731d2bc2ce39742f414303ee260a84e7473f8fd28059681906da415e5
  first_row_crc32: "2e7f1f4b"
coil2000:
  half: tuning
  rows: 9822
  features: 85
  categorical: []
  classes: [0, 1]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/coil2000/coil2000.tsv.gz
  sha256: 849976657dc371578819f225ce81eb9a76bd084ce743b5ff6753e415567c68dd
  text_sha256: a727738476c31d542967690b2fc2c0e8d7b79d3dd64371d5583d6f3834a9fb3b
  first_row_crc32: "04ff2388"
credit_g:
  half: tuning
  rows: 1000
  features: 20
  categorical: [0, 2, 3, 5, 6, 8, 9, 11, 13, 14, 16, 18, 19]
  classes: [0, 1]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/_deprecated_credit_g/_deprecated_credit_g.tsv.gz
  sha256: 039c48aaf10d8ca444c2799123ff37f99c5a98402884e2df66d92cdaac09f53b
  text_sha256: e74398049a739b61e220ea917017120de763d9fd4ef1141dd2e2e90a4897f34f
  first_row_crc32: "d3043918"
gametes_2way:
  half: tuning
  rows: 1600
  features: 20
  categorical: []
  classes: [0, 1]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/GAMETES_Epistasis_2_Way_20atts_0.4H_EDM_1_1/GAMETES_Epistasis_2_Way_20atts_0.4H_EDM_1_1.tsv.gz
  sha256: 35aefd558529484575b142f122c5e2af2eb337025a9607e3df5ab60a57783e09
  text_sha256: 13741c0d454b4b2e80b97814dad5ceaf12267cc4f914f2e254d15bfd60aa8373
  first_row_crc32: "4d611d29"
hill_valley_with_noise:
  half: tuning
  rows: 1212
  features: 100
  categorical: []
  classes: [0, 1]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/Hill_Valley_with_noise/Hill_Valley_with_noise.tsv.gz
  sha256: 519d15a29a75c6449b8492b38f7f626865da61a392c1b69a1aa51ce2cf5a802a
  text_sha256: 0d980b74b940ffd30ce802dc7f5e8691022b4a0fb2a28f2b7ea7bfcf30466a68
  first_row_crc32: "e5283166"
hypothyroid:
  half: tuning
  rows: 3163
  features: 25
  categorical: []
  classes: [0, 1]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/hypothyroid/hypothyroid.tsv.gz
  sha256: da3dd345d4cbdaeda8c1d0f3c91cb6ee45eb6dc6a40b6668933806a9e653ad26
  text_sha256: 7ea2b069fa192d9b5a0c3a95485a348092938aadb8b5e52e8c2863a6b41ff5f5
  first_row_crc32: "e430664a"
letter:
  half: tuning
  rows: 20000
  features: 16
  categorical: []
  classes: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/letter/letter.tsv.gz
  sha256: f8ffe4f9920dc63fb85b864cc1afffb66e45c6e302d175905fd7db04ba67b8c6
  text_sha256: 1ce967cac310120042a497760cb642e21b26d813e87c87fa1bb13896da6c812c
  first_row_crc32: "3dd1a3b2"
optdigits:
  half: tuning
  rows: 5620
  features: 64
  categorical: []
  classes: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/optdigits/optdigits.tsv.gz
  sha256: b70b7ac68a54d1ccd41bd24f11324c3af96b67541791fb9d8684cbdf151533c3
  text_sha256: a4321420917e3a5d55a4c3e29ba8087977531906bd60243f76b6b5de2404ef08
  first_row_crc32: "3626b4a0"
pendigits:
  half: tuning
  rows: 10992
  features: 16
  categorical: []
  classes: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/pendigits/pendigits.tsv.gz
  sha256: 73294fc30c2c50bf737c954d04cca3a1be69508535d3d52e2512ec88fefaad3f
  text_sha256: 23a064d28460f05be47b4b86ec438c58708d29adb85df02cbed4cd1a57564142
  first_row_crc32: "49869143"
satimage:
  half: tuning
  rows: 6435
  features: 36
  categorical: []
  classes: [1, 2, 3, 4, 5, 7]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/satimage/satimage.tsv.gz
  sha256: 1ee8cf9693351db7afe68f6fc32942845caae3e1030c688efa6c5d0b24229f46
  text_sha256: 64f24621c46cfc27caa7ec92641e49122a8d7ecfc5fe6a6d38179034670534c1
  first_row_crc32: "257a1032"
segmentation:
  half: tuning
  rows: 2310
  features: 19
  categorical: []
  classes: [0, 1, 2, 3, 4, 5, 6]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/segmentation/segmentation.tsv.gz
  sha256: 980ba4342d2fe489793cc3431678318f8d1467fe6bf6a687eb18bfc2267a049f
  text_sha256: 46061bf65067128a92c7dde8aeb0228a1c1893505fe86ea10c8a1b13fab96c3d
  first_row_crc32: "ef981a9a"
spambase:
  half: tuning
  rows: 4601
  features: 57
  categorical: []
  classes: [0, 1]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/spambase/spambase.tsv.gz
  sha256: 735e8d43f7ee78ac54ca17404510e95f4c8b364a721e4d9532a1b3221ed70961
  text_sha256: 69715f29b059c51b89c708afdcc7af1304685f5425d4614abf59cc61bcde97ae
  first_row_crc32: "72641c43"
titanic:
  half: tuning
  rows: 2201
  features: 3
  categorical: []
  classes: [-1.0, 1.0]
  url: https://github.com/EpistasisLab/pmlb/raw/0820182add20998ed3f88b30efd273107286c695/datasets/titanic/titanic.tsv.gz
  sha256: 491d45db3eb8ce30a838207b4f3eca02267c8a603c56358b7ff8babde9c40c0f
  text_sha256: 2ba0083e440e305cd76b38536c4661eb4d0db2d2bc385a12943facdab096570d
  first_row_crc32: "000b01dc"
twonorm:
  half: tuning
  rows: 7400
  features: 20
  categorical: []
  classes: [0, 1]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/twonorm/twonorm.tsv.gz
  sha256: 00e254e3cc6879b3c08cfc5a96ad882a6b1b0a232afcff4934bc1555e05f7168
  text_sha256: 8b6ffbf0465d6791555327dcbd82187ba5d9b8e88a01ecbeea7b56cace075041
  first_row_crc32: "f345db71"
yeast:
  half: tuning
  rows: 1479
  features: 8
  categorical: []
  classes: [0, 1, 2, 3, 4, 5, 6, 7, 8]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/yeast/yeast.tsv.gz
  sha256: 705c335a0d7edb3edf247ea313f2ae334086ce3e6bf4e1b64a8b306befd1c816
  text_sha256: abb26fed7d80f58c3be1f59123fa969589c8cdb0e48e39e0a4850a78a080fb67
  first_row_crc32: "c294e75b"
ann_thyroid:
  half: test
  rows: 7200
  features: 21
  categorical: []
  classes: [1, 2, 3]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/ann_thyroid/ann_thyroid.tsv.gz
  sha256: 3a4434a1f86ea83db795dd5acd7576c0e782287d9d32df74eef20e29bc1c45cd
  text_sha256: 02a81b9e5a266c1900cecca8c0f54c11b62f3218e0990b384096620bce224456
  first_row_crc32: "ce42bf78"
banana:
  half: test
  rows: 5300
  features: 2
  categorical: []
  classes: [-1.0, 1.0]
  url: https://github.com/EpistasisLab/pmlb/raw/0820182add20998ed3f88b30efd273107286c695/datasets/banana/banana.tsv.gz
  sha256: f3ade821f9a0caebdd8b244319e66932c4b453ade027f42f86ed8ea1a50251ba
  text_sha256: d353b7d74b67870cd728155844ba7e72e8d9e26f0e534a3297bcdba9470e404b
  first_row_crc32: "d9426190"
car:
  half: test
  rows: 1728
  features: 6
  categorical: all
  classes: [0, 1, 2, 3]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/_deprecated_car/_deprecated_car.tsv.gz
  sha256: 32d94576f8622f22279a02099e5269511a8b14fee6a441e880730966763b79c9
  text_sha256: c0e3e9a13dfd7d6770b21957f5538493b250a72bbe5b74e3da8d5030bbc729dc
  first_row_crc32: "fe663259"
connect_4:
  half: test
  rows: 67557
  features: 42
  categorical: all
  classes: [0, 1, 2]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/connect_4/connect_4.tsv.gz
  sha256: e283074e1123d23361332bd83414c172640d2596fc076d1e20e8f4a64a658137
  text_sha256: 8209a4bca4de6c0073d781d31751dc07b57a38d5c75196ef5b69f2c87374c1a9
  first_row_crc32: "ddb6cb61"
kddcup:
  half: test
  rows: 494020
  features: 41
  categorical: [1, 2, 3]
  classes: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/kddcup/kddcup.tsv.gz
  sha256: 719efc2cb0f94f49721de58ec6c9dc58bdbb16b241d00c61eafe47f737fcbfc2
  text_sha256: e0fbcd4a5e6c32d9f36e786aa9cacbb6f184780b8e62d0cc847e738925ccc503
  first_row_crc32: "da0f5f77"
kr_vs_kp:
  half: test
  rows: 3196
  features: 36
  categorical: all
  classes: [0, 1]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/kr_vs_kp/kr_vs_kp.tsv.gz
  sha256: f1004d98e1ca1fcfd9809627e4a751c7acd821743a75e49c6f2a8853f32fb24f
  text_sha256: 3743a42a3db88df380c3f09e5b1657aaab406c6c10c98982ba6608bfa4bc581e
  first_row_crc32: "c26429e3"
led24:
  half: test
  rows: 3200
  features: 24
  categorical: []
  classes: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/led24/led24.tsv.gz
  sha256: cc1015b08f7b19dbf2c32637d62d9da821ff6bd48a0778f7bf7e71e043a5c26c
  text_sha256: 6fc32cac1f2f08b9495ee4d5f01fcea2cc4f0eebc2024860f48ff3a4c6227979
  first_row_crc32: "dd21ab09"
page_blocks:
  half: test
  rows: 5473
  features: 10
  categorical: []
  classes: [1, 2, 3, 4, 5]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/page_blocks/page_blocks.tsv.gz
  sha256: ebd2c0505b95df7c3fbcd132fe97d35cf85dc6be9b939f26cb0962f8134a5198
  text_sha256: e736297b31d0f11434afb3a1081e806d4294f0b5d1e6b01e5de5627378163128
  first_row_crc32: "2d86319a"
phoneme:
  half: test
  rows: 5404
  features: 5
  categorical: []
  classes: [0, 1]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/phoneme/phoneme.tsv.gz
  sha256: 2e1c31a2c560f3539be5bda1084939765c80ddd814bd6919fd8a3465f9b8aee6
  text_sha256: d1744bca393c2dffe0fdd196bcaec01a256ba75a6fee14e75ccaa520de725bd9
  first_row_crc32: "da6555e7"
ring:
  half: test
  rows: 7400
  features: 20
  categorical: []
  classes: [0, 1]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/ring/ring.tsv.gz
  sha256: a5fff4a8241312d53818c146ca0b132dc760a6848e7b89ec2e3271fc6454e7da
  text_sha256: 727dbb9b51acd8e6478bc3930cfeb891413208260b192595aeca1aabbc72fdf7
  first_row_crc32: "d7afeca0"
splice:
  half: test
  rows: 3188
  features: 60
  categorical: all
  classes: [0, 1, 2]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/splice/splice.tsv.gz
  sha256: 30f7c126059de9f5962c41bbfbdee2926ea9432e4d620930ce6db79a43885510
  text_sha256: f57132a4b1437271b173b1073000e660f0a2736106037f5b8e67da85285a4a35
  first_row_crc32: "cbaa2301"
texture:
  half: test
  rows: 5500
  features: 40
  categorical: []
  classes: [2, 3, 4, 6, 7, 8, 9, 10, 12, 13, 14]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/texture/texture.tsv.gz
  sha256: 94abf897fcd6d93b0f78ea309b10ef5b83a8b95e46aa29974a43dbefb3741c0c
  text_sha256: 316432a1875811f10b2aebb53164115b2c6f5ab169fc0a35726f81acaec92f63
  first_row_crc32: "f5c61ed4"
waveform_40:
  half: test
  rows: 5000
  features: 40
  categorical: []
  classes: [0, 1, 2]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/waveform_40/waveform_40.tsv.gz
  sha256: b095f9d384fbac256b5870d3ca01d687e776a81457351a8a6fa56e7f1d09c4b0
  text_sha256: 519d69161b156902038932884ef63bd12ee963cdc8181b21db5e833239fc83c4
  first_row_crc32: "506157d0"
wine_quality_red:
  half: test
  rows: 1599
  features: 11
  categorical: []
  classes: [3, 4, 5, 6, 7, 8]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/wine_quality_red/wine_quality_red.tsv.gz
  sha256: 6402396156d04f7269074f4e58fa40ad1147f9298179bf388962d6ef9f916824
  text_sha256: 37eca7f8658d0ac180cc6ce0709d2a924d90084428c24db3c450903b5e2da66e
  first_row_crc32: "185f9eba"
wine_quality_white:
  half: test
  rows: 4898
  features: 11
  categorical: []
  classes: [3, 4, 5, 6, 7, 8, 9]
  url: https://github.com/EpistasisLab/pmlb/raw/7c1f4bdc00136dc2e55c87fa6b8ba6e8af6d1a68/datasets/wine_quality_white/wine_quality_white.tsv.gz
  sha256: 0d39f17afc3a1712bd6c460aa941aed7835b3feb142538adfdd31ddc2451d60d
  text_sha256: f2b005cf399cb343abff6ef21dd2b9021a3fb696b808390e98c294d121191226
  first_row_crc32: "04e63b57"
