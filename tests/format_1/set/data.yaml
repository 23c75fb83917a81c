names:
  0: plane
