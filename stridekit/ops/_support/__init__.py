"""What the ops share: the checks of their arguments, view algebra, and the places where results go."""
