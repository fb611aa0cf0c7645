# Each has its harness in fuzz_NAME.c, and at least one seed in seeds/NAME.
parsers = [
  'answer',
  'berth',
  'call',
  'cargo',
  'channel',
  'crossing',
  'dns',
  'downloads',
  'facts',
  'ferry',
  'filter',
  'form',
  'git_config',
  'git_ignore',
  'git_index',
  'git_packed_refs',
  'handshake',
  'hearsay',
  'hello',
  'host',
  'image',
  'matcher',
  'mcp',
  'mediator',
  'messages',
  'moment',
  'patterns',
  'pod_events',
  'policy',
  'portable',
  'profile',
  'protojson',
  'proxy',
  'push',
  'query',
  'record',
  'relay',
  'request',
  'response',
  's3',
  'scanner',
  'sigv4',
  'sniff',
  'target',
  'template_name',
  'transcript',
  'trunk',
  'units',
  'unpacker',
  'url',
  'websocket',
  'words',
]

# Those that the libraries below lack. The server's library would take longer than the whole pass.
other_sources = files(
  '../../src/authority/anchors.c',
  '../../src/authority/java.c',
  '../../src/e2b/file_json.c',
  '../../src/ferry/mailbag.c',
  '../../src/ferry/modes.c',
  '../../src/ferry/outside.c',
  '../../src/ferry/outside_network.c',
  '../../src/ferry/outside_terminal.c',
  '../../src/guest/accounts.c',
  '../../src/guest/sudo_words.c',
  '../../src/interpreter/transcript.c',
  '../../src/leases/file_facts.c',
  '../../src/leases/status.c',
  '../../src/leases/template_names.c',
  '../../src/leases/wishes.c',
  '../../src/link/dialler/handshake.c',
  '../../src/link/websocket.c',
  '../../src/microvm/initrd.c',
  '../../src/microvm/kernel.c',
  '../../src/uplink/programs/gazetteer.c',
  '../../src/web/call.c',
  '../../src/web/credentials.c',
  '../../src/web/fields.c',
  '../../src/web/inflow.c',
  '../../src/web/multipart.c',
  '../../src/web/preconditions.c',
  '../../src/web/protojson.c',
  '../../src/web/query.c',
  '../../src/web/range.c',
  '../../src/web/rpc.c',
  '../../src/web/uptake.c',
  '../../src/web/wire.c',
  'cage.c',
)
parsing = declare_dependency(
  link_with: static_library('parsers', other_sources, dependencies: [image, pump_libraries]),
  dependencies: [image, runner, s3, pump_libraries],
  sources: files('refusal.c'),
  link_args: '-Wl,--wrap=socket',
)

# The mediator's harness plays the kernel's part in these.
playing = ['-Wl,--wrap=ioctl,--wrap=kill,--wrap=process_vm_readv,--wrap=process_vm_writev']

# For `call`: or else the tables of coverage keep each function of a file, which needs the server.
own_link_arguments = {'call': ['-Wl,-z,start-stop-gc'], 'mediator': playing}

harnesses = []
fuzzers = []
foreach parser : parsers
  harness = files('fuzz_' + parser + '.c')
  harnesses += harness
  if get_option('fuzz')
    fuzzers += executable(
      'fuzz_' + parser,
      harness,
      dependencies: parsing,
      link_args: ['-fsanitize=fuzzer'] + own_link_arguments.get(parser, []),
    )
  endif
endforeach

if get_option('fuzz')
  alias_target('fuzzers', fuzzers)
else
  test(
    'fuzz',
    executable(
      'pass',
      'pass.c',
      harnesses,
      c_args: '-DSEEDED_PASS',
      dependencies: parsing,
      link_args: playing,
    ),
    args: meson.current_source_dir() / 'seeds',
    env: {'UBSAN_OPTIONS': 'print_stacktrace=1'},
    priority: 1,
    timeout: 300,
  )
endif
