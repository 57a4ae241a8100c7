"""Servers that move files. Each gets a folder uploaded, and must give the same back."""

import signal

from tests.compat.servers.session import Server, Step

ORIGINALS = """
mkdir originals stored copies
openssl rand 6000000 | split --bytes=30000 --numeric-suffixes --suffix-length=3 - originals/
"""
ARE_INTACT = Step("diff -r originals stored && diff -r originals copies")
SFTP = "sftp -F ssh_config -b - 127.0.0.1 >/dev/null"
FTP = "lftp -e 'set cmd:fail-exit yes; set net:max-retries 1' ftp://127.0.0.1:2121"
RSYNC = "rsync://127.0.0.1:8730"

SERVERS = [
    Server(
        name="sshd",
        packages=["openssh-server", "openssh-client", "libnss-wrapper"],
        files={
            "sshd_config": """
                ListenAddress 127.0.0.1:2222
                HostKey /tmp/work/server_key
                AuthorizedKeysFile /tmp/work/client_key.pub
                StrictModes no
                PidFile /tmp/work/sshd.pid
                Subsystem sftp /usr/lib/openssh/sftp-server
            """,
            "ssh_config": """
                Port 2222
                User guest
                IdentityFile /tmp/work/client_key
                UserKnownHostsFile /tmp/work/known
                HostKeyAlias server
            """,
        },
        setup=ORIGINALS
        + """
            ssh-keygen -t ecdsa -N '' -f server_key
            ssh-keygen -t ecdsa -N '' -f client_key
            sed 's/^/server /' server_key.pub >known
            echo "guest:x:$(id -u):$(id -g)::/tmp/work/stored:/bin/sh" >passwd
        """,
        # The jail's user may be locked or have no shell, so sshd reads its accounts elsewhere.
        command="env LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=/tmp/work/passwd"
        " NSS_WRAPPER_GROUP=/etc/group /usr/sbin/sshd -De -f /tmp/work/sshd_config",
        probe=Step(f"{SFTP} <<<pwd"),
        workload=[
            Step(f"{SFTP} <<<'put originals/*'"),
            Step("ssh -F ssh_config 127.0.0.1 'ls | wc -l'", "200\n"),
            Step(f"{SFTP} <<<'get * copies'"),
            ARE_INTACT,
        ],
    ),
    Server(
        name="vsftpd",
        packages=["vsftpd", "lftp"],
        files={
            "vsftpd.conf": """
                run_as_launching_user=YES
                listen=YES
                listen_port=2121
                anonymous_enable=YES
                anon_root=/tmp/work/stored
                anon_umask=022
                anon_upload_enable=YES
                write_enable=YES
            """
        },
        setup=ORIGINALS,
        command="vsftpd /tmp/work/vsftpd.conf",
        probe=Step(f"{FTP} <<<ls"),
        workload=[
            Step(f"{FTP} <<<'mput originals/*'"),
            Step(f"{FTP} <<<'mget -O copies *'"),
            ARE_INTACT,
        ],
        clean_status=128 + signal.SIGTERM,
    ),
    Server(
        name="rsync",
        packages=["rsync"],
        files={
            "rsyncd.conf": """
                use chroot = false
                log file = /tmp/work/rsyncd.log
                [stored]
                path = /tmp/work/stored
                read only = false
            """
        },
        setup=ORIGINALS,
        command="rsync --daemon --no-detach --port=8730 --config=/tmp/work/rsyncd.conf",
        probe=Step(f"rsync {RSYNC}/stored >/dev/null"),
        workload=[
            Step(f"rsync --recursive --compress originals/ {RSYNC}/stored"),
            Step(f"rsync --recursive --compress {RSYNC}/stored/ copies"),
            ARE_INTACT,
        ],
    ),
]
