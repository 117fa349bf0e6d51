project('tickwise', 'c',
  version: '0.2.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

if host_machine.system() != 'linux' or host_machine.cpu_family() != 'x86_64'
  error('tickwise runs on x86-64 Linux only')
endif

cc = meson.get_compiler('c')
fs = import('fs')
root = include_directories('.')
sanitized = get_option('b_sanitize') != 'none'
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', language: 'c')

# Packing neighbouring fields into vectors makes the decoder's small records slower to pass on.
add_project_arguments('-fno-tree-slp-vectorize', language: 'c')

# libipt, Zydis and libiberty come without pkg-config files.
libraries = [
  cc.find_library('ipt', has_headers: 'intel-pt.h'),
  cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
  cc.find_library('m'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libzstd'),
  dependency('ncursesw').partial_dependency(link_args: true), # its flags only select a standard
  dependency('threads'),
  dependency('zlib'),
]
# These are loaded on demand (base/on_demand.h), so only their headers are used here.
cc.has_header('perfmon/pfmlib.h', required: true)
foreach name : ['capstone', 'libarchive', 'libdebuginfod']
  libraries += dependency(name, include_type: 'system').partial_dependency(compile_args: true)
endforeach

# Each folder adds to this list.
library_sources = []
subdir('base')
subdir('image')
subdir('recording')
subdir('collector')
subdir('decoder')
subdir('analysis')
subdir('output')

# These objects can go into a shared library too. Hidden symbols make them as fast as any others.
core = declare_dependency(
  link_with: static_library('core', library_sources, dependencies: libraries,
    gnu_symbol_visibility: 'hidden'),
  include_directories: root,
  dependencies: libraries,
)

version = '-DTW_VERSION="@0@"'.format(meson.project_version())
subdir('library')
subdir('python/tickwise')
if get_option('wheel')
  subdir_done()
endif

subdir('cli')
tickwise = executable('tickwise', 'cli/main.c', c_args: version, link_whole: verbs,
  dependencies: core, install: true)
subdir('packaging')

cmocka = dependency('cmocka', required: false)
if get_option('tests') and cmocka.found() and not meson.is_subproject()
  subdir('tests')
  subdir('bench')
endif
subdir('examples')
