"""Did fairness or accuracy really get worse since an earlier run?"""
