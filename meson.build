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
  '-Wbidi-chars=any',
  '-Wconversion',
  '-Wduplicated-cond',
  '-Wformat=2',
  '-Wimplicit-fallthrough',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wtrampolines',
  '-Wundef',
  '-Wvla',
  '-Wno-format-nonliteral',
  '-Werror=implicit',
  '-Werror=incompatible-pointer-types',
  '-Werror=int-conversion',
]
hardening = [
  '-fstack-protector-strong',
  '-fstack-clash-protection',
  '-fcf-protection=full',
  '-mbranch-protection=standard',
  '-ftrivial-auto-var-init=zero',
  '-fzero-call-used-regs=used-gpr',
  '-fno-strict-aliasing',
  '-ffunction-sections',
  '-fdata-sections',
]
if is_sanitized
  # Otherwise undefined behaviour is printed, and the test passes.
  hardening += '-fno-sanitize-recover=all'
else
  # These give undefined behaviour a meaning, and so would hide it from the sanitizer.
  hardening += ['-fno-strict-overflow', '-fno-delete-null-pointer-checks']
endif
add_project_arguments(compiler.get_supported_arguments(warnings + hardening), language: 'c')
add_project_arguments(
  '-Werror=format-security',
  '-D_GNU_SOURCE',
  '-DCORDON_VERSION="@0@"'.format(meson.project_version()),
  language: 'c',
)
if not is_sanitized and get_option('optimization') != '0'
  level = compiler.has_function('__builtin_dynamic_object_size') ? '3' : '2'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=' + level, language: 'c')
endif
add_project_link_arguments(
  '-Wl,-z,relro,-z,now,-z,noexecstack,-z,separate-code',
  '-Wl,--gc-sections',
  # By this a microVM's guest is known to come from another build.
  '-Wl,--build-id',
  language: 'c',
)
if get_option('werror')
  # The linker alone notices a call, such as getpwnam, that a static program cannot make.
  add_project_link_arguments('-Wl,--fatal-warnings', language: 'c')
endif

# Loading shared libraries would cost a fifth of a sandbox's start. Sanitizers need them, and some
# distributions ship no archives.
empty_program = 'int main(void) { return 0; }'
has_static_libc = compiler.links(empty_program, args: ['-fPIE', '-static-pie'], name: 'static libc')
is_static = get_option('static').allowed() and not is_sanitized and has_static_libc
library_names = ['jansson', 'libsodium', 'libzstd', 'sqlite3', 'yaml-0.1']
if is_static
  archives = run_command('pkg-config', '--static', '--libs', library_names, check: false)
  is_static = archives.returncode() == 0 and compiler.links(
    empty_program,
    args: ['-fPIE', '-static-pie'] + archives.stdout().split(),
    name: 'static libraries',
  )
endif
if get_option('static').enabled() and not is_static
  error('-Dstatic=enabled needs the archive of libc and of each library, and no sanitizer')
endif
summary({'cordon': is_static, 'cordon-guest': has_static_libc}, section: 'Linked statically')

libraries = [dependency('threads')]
foreach name : library_names
  libraries += dependency(name, static: is_static)
endforeach

headers = include_directories('src')
subdir('src')

# ASan cannot be linked statically. UBSan can, if a fault only traps.
static_checks = []
if get_option('sanitizer_log')
  assert(is_sanitized, '-Dsanitizer_log=true needs -Db_sanitize=address,undefined')
  static_checks = ['-fsanitize=undefined', '-fsanitize-undefined-trap-on-error']
  static_checks += ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3']
  core = declare_dependency(
    dependencies: core,
    sources: files('tests/sanitized/runtime.c'),
    # So the two share one way to print, and a start loads no C++ library.
    link_args: ['-static-libasan', '-static-libubsan'],
  )
endif

static_link = declare_dependency(
  sources: files('src/db/no_extensions.c'),
  link_args: ['-static-pie', '-Wl,--wrap=dlopen,--wrap=dlsym,--wrap=dlclose,--wrap=dlerror'],
)
cordon = executable(
  'cordon',
  cli_sources,
  dependencies: is_static ? [core, static_link] : core,
  install: true,
)

# Static wherever libc allows it, so that the guest needs nothing from the sandbox's files.
guest = executable(
  'cordon-guest',
  base_sources + channel_sources + guest_sources,
  include_directories: headers,
  c_args: static_checks,
  link_args: has_static_libc ? ['-static-pie'] : [],
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: 'libexec/cordon',
)

executable(
  'cordon-ferry',
  base_sources + channel_sources + ferry_sources + ferry_vehicle_sources,
  include_directories: headers,
  c_args: static_checks,
  link_args: has_static_libc ? ['-static-pie'] : [],
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: 'libexec/cordon',
)

shared_module(
  'cordon-mend',
  'src/ferry/gvisor/mend.c',
  name_prefix: '',
  link_args: '-nostdlib',
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: 'libexec/cordon',
)

# These two are dynamic, so that the distribution's fixes to OpenSSL and the rest reach them. A start
# runs neither.
executable(
  'cordon-authority',
  authority_sources,
  dependencies: [core, dependency('libcrypto', version: '>= 3.0')],
  install: true,
  install_dir: 'libexec/cordon',
)

broker_libraries = [
  core,
  llhttp,
  dependency('libcares'),
  dependency('libevent_core'),
  dependency('libnghttp2'),
  dependency('openssl', version: '>= 3.0'),
  dependency('zlib'),
]
broker = declare_dependency(
  link_with: static_library('broker', http_sources + broker_sources, dependencies: broker_libraries),
  dependencies: broker_libraries,
)
executable(
  'cordon-broker',
  keeper_sources,
  dependencies: broker,
  install: true,
  install_dir: 'libexec/cordon',
)

pump_libraries = [broker, compiler.find_library('wslay', has_headers: 'wslay/wslay.h')]
pump = declare_dependency(
  link_with: static_library('pump', pump_sources, dependencies: pump_libraries),
  dependencies: pump_libraries,
)
dialler = executable(
  'cordon-dialler',
  dialler_sources,
  dependencies: [pump, dependency('libcurl', version: '>= 7.84')],
  install: true,
  install_dir: 'libexec/cordon',
)

executable(
  'cordon-inlet',
  inlet_sources,
  dependencies: is_static ? [core, static_link] : core,
  install: true,
  install_dir: 'libexec/cordon',
)

# Dynamic, so that it looks names up as its machine does.
executable(
  'cordon-uplink',
  uplink_sources,
  dependencies: core,
  install: true,
  install_dir: 'libexec/cordon',
)

server = declare_dependency(
  link_with: static_library('server', server_sources, dependencies: pump),
  dependencies: pump,
)
executable(
  'cordon-server',
  server_main,
  dependencies: server,
  install: true,
  install_dir: 'libexec/cordon',
)

executable(
  'cordon-worker',
  worker_sources,
  dependencies: server,
  install: true,
  install_dir: 'libexec/cordon',
)

executable(
  'cordon-broker-service',
  service_sources,
  dependencies: server,
  install: true,
  install_dir: 'libexec/cordon',
)

s3_libraries = [
  core,
  dependency('expat'),
  dependency('libcrypto', version: '>= 3.0'),
  dependency('libcurl', version: '>= 7.84'),
]
s3 = declare_dependency(
  link_with: static_library('s3', s3_sources, dependencies: s3_libraries),
  dependencies: s3_libraries,
)
executable('cordon-s3', s3_main, dependencies: s3, install: true, install_dir: 'libexec/cordon')

runner_libraries = [core, dependency('libcurl', version: '>= 7.84')]
runner = declare_dependency(
  link_with: static_library('runner', runner_sources, dependencies: runner_libraries),
  dependencies: runner_libraries,
)
executable(
  'cordon-kubernetes',
  runner_main,
  dependencies: runner,
  install: true,
  install_dir: 'libexec/cordon',
)

executable(
  'cordon-notify',
  notifier_sources,
  dependencies: [core, dependency('libcurl', version: '>= 7.84')],
  install: true,
  install_dir: 'libexec/cordon',
)

scanner_libraries = [
  matching,
  core,
  compiler.find_library('bz2'),
  dependency('libarchive', version: '>= 3.4'),
  dependency('liblzma'),
  dependency('libmagic'),
  dependency('libzstd'),
  dependency('nettle'),
  dependency('zlib'),
]
scanner = declare_dependency(
  link_with: static_library('scanner', scanner_sources, dependencies: scanner_libraries),
  dependencies: scanner_libraries,
)
executable(
  'cordon-scanner',
  scanner_main,
  dependencies: scanner,
  install: true,
  install_dir: 'libexec/cordon',
)

image_libraries = [scanner, dependency('libcurl', version: '>= 7.84'), dependency('libseccomp')]
image = declare_dependency(
  link_with: static_library('image', image_sources, dependencies: image_libraries),
  dependencies: image_libraries,
)
executable(
  'cordon-image',
  image_main,
  dependencies: image,
  install: true,
  install_dir: 'libexec/cordon',
)

executable(
  'cordon-microvm',
  preparer_sources,
  dependencies: [core, dependency('libarchive', version: '>= 3.4')],
  install: true,
  install_dir: 'libexec/cordon',
)

shared_module(
  'cordon-qemu-mend',
  qemu_mend_sources,
  include_directories: headers,
  name_prefix: '',
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: 'libexec/cordon',
)

documents = get_option('datadir') / 'doc/cordon'
install_man('docs/cordon.1')
install_data('LICENSE', install_dir: documents)
install_subdir('docs', install_dir: documents, strip_directory: true, exclude_files: 'cordon.1')

executable('measure-receipt', 'bench/receipt.c', dependencies: core, build_by_default: false)

subdir('packaging')
subdir('tests')
