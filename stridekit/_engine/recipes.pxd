from stridekit._engine.plan.formats cimport Format
from stridekit._engine.plan.steps cimport Recipe
from stridekit._primitives cimport Conversion


cdef Format format_of(dtype) except *
cpdef bint has_format(dtype) except -1
cdef Recipe recipe_for(str rule, source, target) except *
cdef Recipe conversion_recipe(Conversion conversion, source, target) except *
cdef unsigned long long bounds_of(tuple limits, dtype) except? 0
