directives = ['-X', 'annotation_typing=False,autotestdict=False,auto_pickle=False,infer_types=True']
directives += ['-X', 'freethreading_compatible=True,emit_code_comments=False']
translate = [cython, '-3', '--fast-fail', '-I', meson.project_source_root(), '--shared', 'stridekit._layer', directives]
cythonize = translate + ['--depfile']

libraries = host_machine.system() == 'linux' ? [dependency('threads'), meson.get_compiler('c').find_library('m')] : []
headers = include_directories('_cpu', '_runtime')
# Checked builds are for sanitizers, which make optimising slow.
checked = get_option('boundscheck')
is_gcc = meson.get_compiler('c').get_id() == 'gcc'
layer_args = [checked ? '-O0' : '-O2', '-Wno-unused-function']
# Each makes the wheel larger, and the last puts two more calls before each new View.
layer_args += ['-DCYTHON_COMPRESS_STRINGS=0', '-DCYTHON_UNPACK_METHODS=0', '-DCYTHON_VECTORCALL_TPNEW=0']
# meson-python packs the files as they are built, so `strip` would not reach them.
link_args = get_option('strip') and not checked ? ['-s'] : []
if host_machine.system() == 'linux' and not checked
  # Cython puts the same helpers in each module. Sorted by name, they lie side by side and take no room in a wheel.
  layer_args += ['-ffunction-sections', '-fno-asynchronous-unwind-tables']
  link_args += meson.get_compiler('c').get_supported_link_arguments('-Wl,--sort-section=name')
endif
# Most of Cython's code is for errors, and these passes would only make more of it.
trimmed = ['-fno-inline-functions-called-once', '-fno-tree-pre', '-fno-gcse', '-fno-align-jumps']
hot_args = layer_args + (is_gcc ? trimmed : [])
# For code whose time goes to Python's own functions. It is a third smaller, and is built in less than half the time.
light_level = is_gcc ? '-Og' : '-O1'  # Zig takes -Og for a debug build.
light_args = layer_args + (checked ? [] : [light_level])

# The Python layer. Its .py files are compiled as they stand, with the C types of the .pxd beside them. One run of
# Cython takes a third of the time of one for each file. The modules share one library, which _loader.py opens, and
# whose own module is the support code that Cython would otherwise put in every extension.
sources = []
outputs = []
is_hot = []
declarations = ['_dlpack.pxd', '_kernels.pxd', '_plan/steps.pxd', '_vectorcall.pxd']
declarations += ['numpy/_operands.pxd', 'numpy/_orders.pxd', 'numpy/_shortcuts.pxd', 'numpy/_sizes.pxd']
foreach line : fs.read('_compiled.txt').splitlines()
  source = line.split()[0]
  sources += source
  outputs += fs.stem(source) + '.c'
  is_hot += line.endswith(' hot')
  declarations += fs.exists(fs.replace_suffix(source, '.pxd')) ? fs.replace_suffix(source, '.pxd') : []
endforeach
layer = custom_target(
  input: sources,
  output: outputs,
  depend_files: declarations,
  command: [translate, '@INPUT@', '-o', '@OUTDIR@'],
)
support = custom_target(
  output: '_layer.c',
  command: [cython, 'generate-shared', directives, '--module-name', 'stridekit._layer', '@OUTPUT@'],
)
hot = []
light = [support]
foreach place : range(sources.length())
  hot += is_hot[place] ? layer[place] : []
  light += is_hot[place] ? [] : layer[place]
endforeach
hot_library = static_library(
  'hot', hot, c_args: hot_args, dependencies: py.dependency(), pic: true, gnu_symbol_visibility: 'hidden',
)
py.extension_module(
  '_layer', light,
  objects: hot_library.extract_all_objects(recursive: false),
  c_args: light_args,
  include_directories: headers,
  link_args: link_args,
  subdir: 'stridekit',
  install: true,
)

modules = []

# Cython drops `const` from its temporaries, and emits every inline function and fused variant, used or not.
warnings = ['-Wall', '-Wno-unused-function'] + meson.get_compiler('c').get_supported_arguments(
  '-Wno-discarded-qualifiers', '-Wno-incompatible-pointer-types-discards-qualifiers',
)
engine_args = ['-X', 'cdivision=True,wraparound=False,initializedcheck=False']
engine_args += ['-X', 'boundscheck=' + checked.to_string('True', 'False')]
foreach source : ['_kernels.pyx', '_runtime/cache.pyx', '_runtime/memory.pyx', '_runtime/pool.pyx']
  modules += {'source': source, 'name': source.split('.')[0], 'cython_args': engine_args, 'c_args': layer_args + warnings}
endforeach

system = {'linux': 'linux', 'darwin': 'macos', 'windows': 'windows'}[host_machine.system()]
foreach name, source : {'system': system, 'openmp': system == 'linux' ? 'openmp' : 'no_openmp'}
  module = {'source': '_runtime' / source + '.pyx', 'name': '_runtime' / name}
  modules += module + {'cython_args': ['-X', 'cdivision=True'], 'c_args': layer_args + warnings}
endforeach

avx2 = ['-mavx2', '-mbmi2', '-mf16c', '-mfma']
# For the set that few CPUs run. It halves the build's time, and makes a few kernels up to a quarter slower.
quickly_built = ['-O1', '-ftree-vectorize', '-fvect-cost-model=dynamic', '-fpeel-loops']
instruction_sets = {
  'x86_64': {
    'baseline': ['-msse4.2'] + (is_gcc ? quickly_built : []),
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512bw', '-mavx512dq', '-mavx512vl', '-mavx512vbmi', '-mprefer-vector-width=512'],
  },
  'aarch64': {'neon': []},
}
# Kernels are written once and specialised by constant arguments, which takes inlining for certain.
kernel_args = checked ? [] : ['-DCYTHON_INLINE=inline __attribute__((always_inline))']
if not checked  # GCC would leave the loops over a block's 16 vectors rolled up, and the vectors in memory.
  kernel_args += meson.get_compiler('c').get_supported_arguments('--param=max-completely-peeled-insns=1000')
endif
kernel_args += warnings
kernels = custom_target(
  input: '_cpu/isa.pyx',
  output: 'isa.c',
  depfile: 'isa.c.dep',
  command: [cythonize, engine_args, '@INPUT@', '-o', '@OUTPUT@'],
)
foreach name, flags : instruction_sets[host_machine.cpu_family()]
  py.extension_module(
    name, kernels,
    c_args: flags + kernel_args + ['-DPyInit_isa=PyInit_' + name],
    include_directories: headers,
    dependencies: libraries,
    link_args: link_args,
    subdir: 'stridekit/_cpu',
    install: true,
  )
endforeach

foreach module : modules
  path = 'stridekit' / module['name']
  generated = custom_target(
    input: module['source'],
    output: module['name'].underscorify() + '.c',
    depfile: module['name'].underscorify() + '.c.dep',
    command: [
      cythonize, module.get('cython_args', []), '--module-name', path.replace('/', '.'), '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  py.extension_module(
    fs.name(path), generated,
    c_args: module['c_args'],
    include_directories: headers,
    dependencies: libraries,
    link_args: link_args,
    subdir: fs.parent(path),
    install: true,
  )
endforeach

list_sources = 'import os, sys; os.chdir(sys.argv[1]); from glob import glob; '
list_sources += 'print(*glob("**/*.p[xy][dx]", recursive=True), *glob("**/*.h", recursive=True))'
build_only = run_command(py, '-P', '-c', list_sources, meson.current_source_dir(), check: true)
install_subdir(
  '.',
  install_dir: py.get_install_dir() / 'stridekit',
  install_tag: 'python-runtime',
  strip_directory: true,
  exclude_files: ['meson.build'] + build_only.stdout().split(),
  exclude_directories: ['__pycache__'],
)
