channel_sources = files(
  'channel.c',
  'messages.c',
)
