fuzzers = []
foreach parser : ['channel', 'git_config', 'git_index', 'messages', 'patterns', 'policy', 'units']
  fuzzers += executable(
    'fuzz_' + parser,
    'fuzz_' + parser + '.c',
    dependencies: core,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
alias_target('fuzzers', fuzzers)
