# Each module below becomes an extension of the same name. Cython compiles a .py file as it stands, with the C types of
# the .pxd beside it. Only the modules that a tiny call runs are listed.
python_modules = [
  '_errors.py',
  '_faults.pyx',
  '_primitives.pyx',
  '_tensors.pyx',
  '_vectorcall.pyx',
  '_view.pyx',
  '_accelerate/elementwise.pyx',
  '_accelerate/hooks.pyx',
  '_accelerate/lanes.pyx',
  '_accelerate/loops.pyx',
  '_accelerate/methods.pyx',
  '_accelerate/offers.pyx',
  '_accelerate/reductions.pyx',
  '_accelerate/subscripts.pyx',
  '_accelerate/threads.pyx',
  '_engine/recipes.pyx',
  'backends/backend.py',
  'backends/cpu/primitives.py',
  'backends/driver.py',
  'backends/table.py',
  'numpy/_attempts.pyx',
  'numpy/_casts.pyx',
  'numpy/_copies.pyx',
  'numpy/_estimates.pyx',
  'numpy/_joins.pyx',
  'numpy/_masks.pyx',
  'numpy/_patterns.pyx',
  'numpy/_picks.pyx',
  'ops/_support/arguments.py',
  'ops/_support/blocks.py',
  'ops/_support/broadcasts.py',
  'ops/_support/dispatch.pyx',
  'ops/_support/indices.pyx',
  'ops/_support/keys.py',
  'ops/_support/loans.py',
  'ops/_support/overlap.py',
  'ops/_support/results.py',
  'ops/_support/runs.py',
  'ops/_support/scales.py',
  'ops/_support/sources.py',
  'ops/_support/transfers.py',
  'ops/_support/values.py',
  'ops/casts.py',
  'ops/collate.py',
  'ops/gathers.py',
  'ops/indexing.py',
  'ops/joins.py',
  'ops/patterns.py',
  'ops/pixels.py',
  'ops/quantization.py',
  'ops/rearrange.py',
  'ops/reorder.py',
  'ops/scatters.py',
  'ops/selects.py',
  'ops/slices.py',
  'ops/triangles.py',
  'ops/views.py',
]
engine_modules = [
  '_kernels.pyx',
  '_engine/control.pyx',
  '_engine/runtime/cache.pyx',
  '_engine/runtime/memory.pyx',
  '_engine/runtime/pool.pyx',
]

# Two modules of the runtime have a source for each operating system.
system = {'linux': 'linux', 'darwin': 'macos', 'windows': 'windows'}[host_machine.system()]
system_sources = {
  '_engine/runtime/system': '_engine/runtime' / system + '.pyx',
  '_engine/runtime/openmp': system == 'linux' ? '_engine/runtime/openmp.pyx' : '_engine/runtime/no_openmp.pyx',
}

# The kernels are built once for each instruction set.
avx2 = ['-mavx2', '-mbmi2', '-mf16c', '-mfma']
instruction_sets = {
  'x86_64': {
    'baseline': ['-msse4.2'],
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512bw', '-mavx512dq', '-mavx512vl', '-mavx512vbmi', '-mprefer-vector-width=512'],
  },
  'aarch64': {'neon': []},
}

cc = meson.get_compiler('c')
checked = get_option('checked')
headers = include_directories('_engine/kernels', '_engine/runtime')
libraries = host_machine.system() == 'linux' ? [dependency('threads'), cc.find_library('m')] : []

cythonize = [
  cython, '-3', '--fast-fail', '--depfile', '-I', meson.project_source_root(),
  '-X', 'annotation_typing=False,autotestdict=False,auto_pickle=False,infer_types=True',
  '-X', 'freethreading_compatible=True,emit_code_comments=False',
]
# The engine divides and indexes as C does.
engine_directives = ['-X', 'cdivision=True,wraparound=False,initializedcheck=False']
engine_directives += ['-X', 'boundscheck=' + checked.to_string('True', 'False')]

# Cython drops `const` from its temporaries, and emits every inline function, used or not.
common_args = ['-Wno-unused-function', '-DSTRIDEKIT_CHECKED=@0@'.format(checked.to_int())]
common_args += cc.get_supported_arguments(
  '-Wno-discarded-qualifiers', '-Wno-incompatible-pointer-types-discards-qualifiers',
)
# Outside the kernels, -O3 would only lengthen the build. The two macros shorten the import and each new View.
module_args = common_args + ['-DCYTHON_COMPRESS_STRINGS=0', '-DCYTHON_VECTORCALL_TPNEW=0']
module_args += get_option('optimization') == '3' ? ['-O2'] : []
# Kernels are written once and specialised by constant arguments, so each must be inlined and its short loops unrolled.
kernel_args = common_args + ['-Wall']
if not checked
  kernel_args += ['-DCYTHON_INLINE=inline __attribute__((always_inline))']
  kernel_args += cc.get_supported_arguments('--param=max-completely-peeled-insns=1000')
endif

modules = []
foreach source : python_modules
  modules += {'name': source.split('.')[0], 'source': source, 'directives': [], 'c_args': module_args}
endforeach
foreach source : engine_modules
  modules += {
    'name': source.split('.')[0], 'source': source, 'directives': engine_directives, 'c_args': module_args + ['-Wall'],
  }
endforeach
foreach name, source : system_sources
  modules += {'name': name, 'source': source, 'directives': ['-X', 'cdivision=True'], 'c_args': module_args + ['-Wall']}
endforeach

foreach module : modules
  path = 'stridekit' / module['name']
  generated = custom_target(
    input: module['source'],
    output: module['name'].underscorify() + '.c',
    depfile: module['name'].underscorify() + '.c.dep',
    command: [cythonize, module['directives'], '--module-name', path.replace('/', '.'), '@INPUT@', '-o', '@OUTPUT@'],
  )
  py.extension_module(
    fs.name(path), generated,
    c_args: module['c_args'],
    include_directories: headers,
    dependencies: libraries,
    subdir: fs.parent(path),
    install: true,
  )
endforeach

kernels = custom_target(
  input: '_engine/kernels/isa.pyx',
  output: 'isa.c',
  depfile: 'isa.c.dep',
  command: [cythonize, engine_directives, '@INPUT@', '-o', '@OUTPUT@'],
)
foreach name, flags : instruction_sets[host_machine.cpu_family()]
  py.extension_module(
    name, kernels,
    c_args: kernel_args + flags + ['-DPyInit_isa=PyInit_' + name],
    include_directories: headers,
    dependencies: libraries,
    subdir: 'stridekit/_engine/kernels',
    install: true,
  )
endforeach

# Everything else in this folder is installed, but for the sources that only the build reads and Python's caches.
list_paths = 'import glob, sys; print(*[path for pattern in sys.argv[2:] for path in glob.glob(pattern, root_dir=sys.argv[1], recursive=True)])'
build_only = run_command(py, '-P', '-c', list_paths, meson.current_source_dir(), '**/*.p[xy][dx]', '**/*.h', check: true)
caches = run_command(py, '-P', '-c', list_paths, meson.current_source_dir(), '**/__pycache__', check: true)
install_subdir(
  '.',
  install_dir: py.get_install_dir() / 'stridekit',
  install_tag: 'python-runtime',
  strip_directory: true,
  exclude_files: ['meson.build'] + build_only.stdout().split(),
  exclude_directories: caches.stdout().split(),
)
