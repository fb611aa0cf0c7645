core_sources += files(
  'chunk_map.c',
  'chute.c',
  'haul.c',
  'landing.c',
  'receipt.c',
  'shipment.c',
  'stowage.c',
)
