"""Real servers with a client for each, as the shell commands of a flow."""

from typing import NamedTuple

from testbed.draws.parts import Dice
from testbed.lab.peer import BACKEND_PORT_OFFSET
from testbed.scenario import FIRST_PORT, KEY_LOG, Flow, Link, Scenario

NAME = "shop.example.test"
URL = "$SERVER:$PORT/file"
CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=example.test"
    " -config /dev/null -keyout key -out certificate"
)
NGINX_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
#: A client gives up after this long.
PATIENCE_S = 40
CONTROLS = ("cubic", "cubic", "cubic", "bbr", "reno")
TIMESTAMPS_SHARE = 0.8


class Service(NamedTuple):
    server: str
    client: str
    programs: tuple[str, ...] = ()
    snaplen: int = 160

    def tuned(self, server: str = "", client: str = "") -> "Service":
        """With a setting of net.ipv4 on either host."""

        def after(setting: str, command: str) -> str:
            return f"sysctl -qw 'net.ipv4.{setting}' && {command}" if setting else command

        return self._replace(server=after(server, self.server), client=after(client, self.client))

    def failing(self) -> "Service":
        return self._replace(client=f"! {self.client}")


def stack(dice: Dice, controls: tuple[str, ...] = CONTROLS) -> list[str]:
    return [
        f"net.ipv4.tcp_congestion_control={dice.choice(controls)}",
        f"net.ipv4.tcp_timestamps={int(dice.random() < TIMESTAMPS_SHARE)}",
    ]


def scenario_of(service: Service, link: Link, sysctl: list[str]) -> Scenario:
    """With that link each way, and a link `void` that loses everything."""
    flow = Flow(port=FIRST_PORT, forward=["up"], reverse=["down"])
    return {
        "seconds": PATIENCE_S,
        "guest": True,
        "programs": list(service.programs),
        "sysctl": sysctl,
        "snaplen": service.snaplen,
        "capture": ["sender", "receiver"],
        "links": {"up": link.copy(), "down": link.copy(), "void": {"loss": 1}},
        "flows": [flow | {"server": service.server, "client": service.client}],
    }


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


def proxied(client: str, think_s: float, listen: str = "ssl http2") -> Service:
    """nginx before a backend, which answers `/SIZE` after about this long."""
    site = f"location / {{ proxy_pass http://127.0.0.1:{FIRST_PORT + BACKEND_PORT_OFFSET}; }}"
    proxy = web(0, client, listen, f"ssl_protocols TLSv1.2 TLSv1.3; {site}")
    return proxy._replace(server=f"{proxy.server} && $PEER backend --think-s {think_s}")


def quic(size_bytes: int, options: str = "", server_options: str = "") -> Service:
    """ngtcp2, with whole packets and the client's key log."""
    serve = " ".join(["gtlsserver -q", *server_options.split(), "$SERVER $PORT key certificate"])
    server = f"{_file(size_bytes)} && {CERTIFY} && {serve}"
    client = (
        f"SSLKEYLOGFILE=/job/{KEY_LOG} gtlsclient -q --exit-on-all-streams-close {options}"
        f" $SERVER $PORT https://{NAME}/file"
    )
    return Service(server, client, ("head", "openssl", "gtlsserver", "gtlsclient"), snaplen=65_535)


def resolver() -> Service:
    """dnsmasq, which knows the server as `NAME`."""
    server = (
        "dnsmasq --user=root --group=root --no-resolv --no-hosts --conf-file=/dev/null"
        f" --local=/test/ --host-record={NAME},$SERVER"
        " && echo nameserver $SERVER >/etc/resolv.conf"
    )
    return Service(server, ":", ("dnsmasq",))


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
