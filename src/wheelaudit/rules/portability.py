"""Will the binaries load on other machines, and beside other libraries?"""
