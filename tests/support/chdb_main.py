"""Runs clickhouse-local out of libchdb.so. Usage: chdb_main.py LIBRARY ARGUMENT..."""

import ctypes
import os
import sys


def main() -> None:
    # Keeps ClickHouse from looking for cloud credentials.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    library = ctypes.CDLL(sys.argv[1])
    arguments = [b"clickhouse", *map(os.fsencode, sys.argv[2:])]
    library.chdb_query_cmdline(len(arguments), (ctypes.c_char_p * len(arguments))(*arguments))
    sys.exit("ClickHouse stopped")


if __name__ == "__main__":
    main()
