# No penalty but the ridge that l2 gives
