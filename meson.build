project(
  'stridekit', 'c',
  version: '0.2.0',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

# MSVC has no vector types, and GCC does not align Windows' stack for AVX.
if host_machine.system() == 'windows' and meson.get_compiler('c').get_id() != 'clang'
  error('On Windows, stridekit needs Clang. Unset CC and install with pip, which then supplies one.')
endif

fs = import('fs')
py = import('python').find_installation(pure: false)
cython = find_program('cython')
numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()

# Kernels pun types and rely on wrapping. A fused multiply-add would make results depend on the CPU.
add_project_arguments(
  '-fno-strict-aliasing', '-fwrapv', '-ffp-contract=off', '-fno-trapping-math', '-fno-math-errno',
  '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION', '-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION',
  '-DCYTHON_CLINE_IN_TRACEBACK=0', '-isystem', numpy_include,
  language: 'c',
)

# GCC 14 and Clang refuse this code. An older GCC would only warn, and so would hide a build that fails elsewhere.
if meson.get_compiler('c').get_id() == 'gcc'
  add_project_arguments(
    '-Werror=incompatible-pointer-types', '-Werror=int-conversion', '-Werror=implicit-function-declaration',
    '-Werror=implicit-int',
    language: 'c',
  )
endif

# Tiny calls feel both: GCC's `rep stos` for each new View, and the extra jump on each call into Python.
add_project_arguments(
  meson.get_compiler('c').get_supported_arguments('-fno-plt', '-mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign'),
  language: 'c',
)

subdir('stridekit')
