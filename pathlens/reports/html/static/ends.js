// Hosts and ports: how they are matched as `--flow` does, and how Wireshark and a shell name them.
// An end is a host followed by its ports, of which it may have none.
"use strict";

const Ends = (() => {
  const WITH_PORT = /^(?:\[(.+)\]|([^:]*)):(\d{1,5})$/;

  // As { width, bits }, or null for a name.
  function address(text) {
    if (/^\d{1,3}(\.\d{1,3}){3}$/.test(text)) {
      const bytes = text.split(".").map(BigInt);
      if (bytes.some((byte) => byte > 255n)) return null;
      return { width: 32, bits: bytes.reduce((bits, byte) => (bits << 8n) | byte) };
    }
    if (!/^[\da-f.]*:[\da-f:.]+$/i.test(text) || !URL.canParse(`x://[${text}]`)) return null;
    const halves = new URL(`x://[${text}]`).hostname.slice(1, -1).split("::");
    const [head, tail = []] = halves.map((half) => half.split(":").filter(Boolean));
    const groups = [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail];
    return { width: 128, bits: BigInt(`0x${groups.map((it) => it.padStart(4, "0")).join("")}`) };
  }

  // A test for hosts, from a name, an address or a prefix.
  function hostTest(text) {
    const [, written, length] = text.match(/^\[?(.*?)\]?(?:\/(\d{1,3}))?$/s);
    const wanted = address(written);
    if (!wanted || length > wanted.width) return (host) => host === text;
    const spare = BigInt(wanted.width - (length ?? wanted.width));
    return (host) => {
      const own = address(host);
      return own?.width === wanted.width && own.bits >> spare === wanted.bits >> spare;
    };
  }

  // A test for ends, from HOST, :PORT, HOST:PORT or a prefix.
  function selector(text) {
    const [, bracketed, plain, port] = text.match(WITH_PORT) ?? [];
    const host = port ? (bracketed ?? plain) : text;
    const isHost = host ? hostTest(host) : () => true;
    return ([own, ...ports]) => (!port || ports.includes(+port)) && isHost(own);
  }

  // Whether each of the wanted ends is one of these.
  const include = (ends, wanted) =>
    wanted.every(([host, port]) =>
      ends.some((end) => end[0] === host && (port === undefined || end[1] === port)),
    );

  function name([host, ...ports]) {
    if (ports.length !== 1) return host;
    return `${host.includes(":") ? `[${host}]` : host}:${ports[0]}`;
  }

  // Pseudonyms and names mean nothing to Wireshark, which then gets the ports alone.
  function displayFilter({ ends, protocol = "tcp" }) {
    const transport = protocol.endsWith("tcp") ? "tcp" : "udp";
    const terms = ends.flatMap(([host, ...ports]) => [
      address(host) && `${host.includes(":") ? "ipv6" : "ip"}.addr == ${host}`,
      ports.length === 1 && `${transport}.port == ${ports[0]}`,
    ]);
    return [...new Set(terms.filter(Boolean))].join(" && ");
  }

  const quoted = (word) => (/^[\w:./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

  return { selector, include, name, displayFilter, quoted };
})();
