core_sources += files(
  'allotment.c',
  'blueprint.c',
  'gvisor/gvisor.c',
  'layout.c',
  'namespace/diagnose.c',
  'namespace/ground.c',
  'namespace/identity.c',
  'namespace/landlock.c',
  'namespace/mounting.c',
  'namespace/namespace.c',
  'namespace/netlink.c',
  'namespace/overlay.c',
  'namespace/probes.c',
  'namespace/redirect.c',
  'namespace/root.c',
  'namespace/setup.c',
  'namespace/sources.c',
  'namespace/wiring.c',
  'nest.c',
  'tier.c',
  'voyage.c',
)

subdir('landlock')
subdir('mediation')
subdir('microvm')

filter_tools = declare_dependency(
  sources: files('seccomp/calls.c', 'seccomp/program.c'),
  dependencies: dependency('libseccomp', version: '>= 2.5'),
)
filter_generator = executable(
  'generate-filters',
  base_sources,
  files('seccomp/allowlist.c', 'seccomp/generate.c', 'seccomp/mediated.c', 'seccomp/verdicts.c'),
  include_directories: headers,
  dependencies: filter_tools,
  override_options: ['b_sanitize=none'],
)
core_sources += custom_target(
  'filters',
  output: 'filters.c',
  command: filter_generator,
  capture: true,
)
