"""What a thread waits for, by the kernel function that it sleeps in: its wait channel."""

from __future__ import annotations

import re
from functools import lru_cache

from hpcprof.record import wait_files as kinds

# The names of Linux 3.10 to 7. The first match counts. Functions that many kinds of wait share,
# such as wait_woken, are left out.
_NAMES = (
    (kinds.PIPE_READ, r"pipe_read|pipe_wait_readable|ipipe_prep"),
    (kinds.PIPE_WRITE, r"pipe_write|pipe_wait_writable|opipe_prep|wait_for_space"),
    (kinds.PIPE_OPEN, r"wait_for_partner|fifo_open"),
    (kinds.PIPE, r"pipe_wait"),
    (kinds.LOCK, r"futex|semtimedop|rt_mutex"),
    (kinds.FILE_LOCK, r"flock|locks_lock_|posix_lock|fcntl_setlk|do_lock_file_wait|nlmclnt_"),
    (kinds.CHILD, r"^(do_wait|kernel_wait4|kernel_waitid|kernel_clone|_?do_fork)$|vfork"),
    (kinds.TIMER, r"nanosleep|timerfd_read|do_cpu_nanosleep"),
    (kinds.POLL, r"poll_schedule_timeout|do_select|do_sys_poll|do_poll|ep_poll|do_epoll_wait"),
    (kinds.LOCAL_SOCKET, r"^_*unix_"),
    (kinds.NETWORK, r"^_*(sk_wait_data|sk_stream_wait|inet_|tcp_|udp_)"),
    (kinds.SIGNAL, r"sigsuspend|sigtimedwait|sys_pause|^pause$|signalfd"),
    (
        kinds.STORAGE,
        # The page cache and the block layer; paths; local file systems; those of file servers.
        r"io_schedule|folio_wait|folio_lock|wait_on_page|lock_page|sleep_on_(page|buffer)|filemap_"
        r"|_on_buffer|lock_buffer|balance_dirty|writeback|wb_wait|sync_inodes|fsync|read_events"
        r"|(^|_)(blk|blkdev|bio|dio|iomap|wbt)(_|$)|rq_qos_wait|get_request|blockdev_direct"
        r"|path_openat|open_last_lookups|lookup_slow|d_alloc_parallel|filename_create|iterate_dir"
        r"|do_unlinkat|lock_rename|jbd2|wait_transaction_locked|request_wait_answer|cxiWait"
        r"|^_*(ext4|xfs|xlog|btrfs|f2fs|zfs|zil|zio|txg|squashfs|fuse|nfs\d?|rpc|ceph|cifs|smb2"
        r"|ptlrpc|ldlm|osc|mdc|ll|lov|cl|obd|gpfs|beegfs)_",
    ),
)


@lru_cache(maxsize=256)
def kind_of(channel: bytes) -> str | None:
    # The compiler adds endings such as .constprop.0 to a function's name.
    name = channel.partition(b".")[0].decode(errors="replace")
    return next((kind for kind, pattern in _NAMES if re.search(pattern, name)), None)
