"""NumPy's broadcasting, on views."""

from stridekit._view import View


def common_shape(views: list[View]) -> tuple[int, ...] | None:
    """The shape that all broadcast to, if there is one."""
    rank = 0
    for view in views:
        rank = max(rank, view.ndim)
    shape = [1] * rank
    for view in views:
        for dim in range(view.ndim):
            extent, place = view.extent(dim), rank - view.ndim + dim
            if extent != 1:
                if shape[place] != 1 and shape[place] != extent:
                    return None
                shape[place] = extent
    return tuple(shape)


def broadcasts(view: View, like: View) -> bool:
    """Whether `view` can take the shape of `like`. As in an assignment, it may have more dims, if they are of 1."""
    for dim in range(view.ndim):
        place = like.ndim - view.ndim + dim
        if view.extent(dim) != 1 and (place < 0 or view.extent(dim) != like.extent(place)):
            return False
    return True


def broadcast(view: View, like: View) -> View:
    if view.has_shape_of(like):
        return view
    for dim in range(view.ndim):
        if view.extent(dim) == 1:
            view = view.repeated(dim, 1)
    return view.spread(like, like.ndim - view.ndim)
