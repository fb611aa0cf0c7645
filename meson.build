project(
  'cordon',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2', 'b_pie=true'],
)

compiler = meson.get_compiler('c')
is_sanitized = get_option('b_sanitize') != 'none'

warnings = [
  '-Wconversion',
  '-Wformat=2',
  '-Wimplicit-fallthrough',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wundef',
  '-Wvla',
  '-Wno-format-nonliteral',
]
hardening = [
  '-fstack-protector-strong',
  '-fstack-clash-protection',
  '-fcf-protection=full',
  '-mbranch-protection=standard',
  '-ftrivial-auto-var-init=zero',
  '-fno-strict-aliasing',
  '-ffunction-sections',
  '-fdata-sections',
]
add_project_arguments(compiler.get_supported_arguments(warnings + hardening), language: 'c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DCORDON_VERSION="@0@"'.format(meson.project_version()),
  language: 'c',
)
if not is_sanitized and get_option('optimization') != '0'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
add_project_link_arguments(
  '-Wl,-z,relro,-z,now,-z,noexecstack',
  '-Wl,--gc-sections',
  language: 'c',
)

# Loading shared libraries would cost a fifth of a sandbox's start. Sanitizers need them.
is_static = get_option('static') and not is_sanitized
libraries = [dependency('threads')]
foreach name : ['jansson', 'libsodium', 'sqlite3', 'yaml-0.1']
  libraries += dependency(name, static: is_static)
endforeach

headers = include_directories('src')
subdir('src')

cordon = executable(
  'cordon',
  cli_sources,
  dependencies: core,
  link_args: is_static ? ['-static-pie'] : [],
  install: true,
)

# The guest runs before any library can be assumed, so it is static in every build.
guest = executable(
  'cordon-guest',
  base_sources + channel_sources + guest_sources,
  include_directories: headers,
  link_args: ['-static-pie'],
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: 'libexec/cordon',
)

subdir('tests')
