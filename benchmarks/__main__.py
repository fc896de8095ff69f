"""All speed and memory benchmarks: python -m benchmarks"""

from benchmarks import dashboard, markets, nested_speed, peers, read_speed, scale, server_memory, startup, throughput

if __name__ == "__main__":
    for benchmark in (startup, peers, read_speed, throughput, dashboard, scale, server_memory, nested_speed):
        benchmark.main()
    markets.print_speed()
