"""Real servers with a client for each, as the shell commands of a flow."""

from typing import NamedTuple

URL = "$SERVER:$PORT/file"
CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=example.test"
    " -config /dev/null -keyout key -out certificate"
)
NGINX_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
#: A client gives up after this long.
PATIENCE_S = 40


class Service(NamedTuple):
    server: str
    client: str
    programs: tuple[str, ...] = ()

    def tuned(self, server: str = "", client: str = "") -> "Service":
        """With a setting of net.ipv4 on either host."""

        def after(setting: str, command: str) -> str:
            return f"sysctl -qw 'net.ipv4.{setting}' && {command}" if setting else command

        return self._replace(server=after(server, self.server), client=after(client, self.client))

    def failing(self) -> "Service":
        return self._replace(client=f"! {self.client}")


def _file(size_bytes: int) -> str:
    return f"head -c {size_bytes} /dev/zero >file"


def curl(options: str = "", url: str = f"http://{URL}") -> str:
    return f'curl -fksS --max-time {PATIENCE_S} {options} "{url}" >/dev/null'


def web(size_bytes: int, client: str = curl(), listen: str = "", site: str = "") -> Service:
    """nginx, with further words for its `listen` directive and its `server` block."""
    temporary = " ".join(f"{it}_temp_path /run;" for it in NGINX_TEMPORARY)
    settings = (
        f"user root; pid /run/pid; events {{}} http {{ access_log off; {temporary} server {{"
        f" listen $PORT {listen}; root /run; ssl_certificate certificate;"
        f" ssl_certificate_key key; {site} }} }}"
    )
    start = f'echo "{settings}" >nginx.conf && nginx -e stderr -c /run/nginx.conf'
    programs = "head", "openssl", "nginx", "curl", "sleep"
    return Service(f"{_file(size_bytes)} && {CERTIFY} && {start}", client, programs)


def http2(size_bytes: int) -> Service:
    """nghttp's stream window is 64 kB."""
    server = f"{_file(size_bytes)} && {CERTIFY} && nghttpd $PORT key certificate"
    return Service(server, f"nghttp -n https://{URL}", ("head", "openssl", "nghttpd", "nghttp"))


def redis(program: str, words: str) -> Service:
    server = "redis-server --port $PORT --protected-mode no --save '' >/dev/null"
    return Service(server, f"{program} -h $SERVER -p $PORT {words}", ("redis-server", program))


def upload(size_bytes: int, options: str = "") -> Service:
    settings = r"uid=0\ngid=0\nuse chroot=no\nreverse lookup=no\n[in]\npath=/run\nread only=no\n"
    return Service(
        f"printf '{settings}' >rsyncd && rsync --daemon --port $PORT --config rsyncd </dev/null",
        f"{_file(size_bytes)} && rsync {options} file rsync://$SERVER:$PORT/in/copy",
        ("head", "rsync"),
    )


def calls(turns: int, asked: int, answered: int, server: str = "", client: str = "") -> Service:
    """Requests and answers of these sizes in bytes, with further options of lab/peer.py."""
    return Service(
        f"$PEER serve --read-bytes {asked} --send-bytes {answered} {server}",
        f"$PEER ask --turns {turns} --send-bytes {asked} --read-bytes {answered} {client}",
    )
