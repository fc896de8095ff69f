"""The buffer in which the server receives an upload."""

import tracemalloc

from pages.shell.compat.upload_buffer import UploadBuffer


def test_upload_buffer_holds_large_file_in_memory_and_reads_it_without_copy():
    chunk, chunk_count = bytes(range(256)) * 100, 160
    tracemalloc.start()
    try:
        with UploadBuffer(max_size=1_000) as buffer:
            buffer.writelines([chunk] * chunk_count)
            buffer.seek(0)
            held_bytes = tracemalloc.get_traced_memory()[0]
            data, peak_bytes = buffer.read(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert data == chunk * chunk_count
    assert len(data) <= held_bytes <= peak_bytes < 1.5 * len(data)
