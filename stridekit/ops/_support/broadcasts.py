"""NumPy's rules of broadcasting, applied to views."""

from stridekit._view import View


def common_shape(views: list[View]) -> tuple[int, ...] | None:
    """Return the shape that all the views broadcast to, or `None` if there is none."""
    rank = 0
    for view in views:
        rank = max(rank, view.ndim)
    shape = [1] * rank
    for view in views:
        for dim in range(view.ndim):
            extent = view.extent(dim)
            place = rank - view.ndim + dim
            if extent != 1:
                if shape[place] != 1 and shape[place] != extent:
                    return None
                shape[place] = extent
    return tuple(shape)


def broadcasts(view: View, like: View) -> bool:
    """Return whether `view` can take the shape of `like`. As in an assignment, it may have extra dims of extent 1."""
    for dim in range(view.ndim):
        place = like.ndim - view.ndim + dim
        if view.extent(dim) != 1 and (place < 0 or view.extent(dim) != like.extent(place)):
            return False
    return True


def broadcast(view: View, like: View) -> View:
    """Return `view` in the shape of `like`. The caller must have checked that it broadcasts."""
    if view.has_shape_of(like):
        return view
    for dim in range(view.ndim):
        if view.extent(dim) == 1:
            view = view.repeated(dim, 1)  # This sets the stride to 0, so that the dim can take any extent.
    return view.spread(like, like.ndim - view.ndim)
