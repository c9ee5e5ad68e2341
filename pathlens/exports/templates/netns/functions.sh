# ---- The code below is the same for every path.

set -euo pipefail
NO_LIMIT=100000000
# Queues count an Ethernet header with each packet, and the path's rates do not.
frame_bytes=$((packet_bytes + 14))
declare -A parent address link shaper stream
hops=() own=pathlens-$$

fail() { echo "path.sh: $*" >&2 && exit 1; }
# Runs a command in the background. It is meant to last, so its failure ends the run.
helper() { { "$@" || abort "this failed: ${*:1:4}"; } & }
abort() {
    echo "path.sh: $*" >&2
    kill -USR1 $$
    # bash runs no trap until the command in the foreground has ended.
    kill $(ip netns pids "$own-$here") 2>/dev/null
}
need() { for program; do command -v "$program" >/dev/null || fail "$program is not installed"; done; }
calculate() { LC_ALL=C awk "BEGIN { printf \"%.0f\", $1 }"; }
microseconds() { echo "${EPOCHREALTIME//[!0-9]/}"; }
inside() { ip netns exec "$own-$1" "${@:2}"; }
setting() { inside "$1" sh -c "echo $3 >/proc/sys/net/ipv4/$2"; }

root() {
    ip netns add "$own-$1" || fail "cannot make a network namespace; run this as root"
    hops+=("$1")
    ip -n "$own-$1" link set dev lo up
    setting "$1" ip_forward 1
}

hop() { # PARENT NAME. Both ends have one MAC address and no ARP, which the path could lose.
    local above=$1 name=$2 count=${#hops[@]}
    local net=198.18.$((count / 64)) first=$((count % 64 * 4))
    local same=(address 02:00:00:00:00:01 mtu "$packet_bytes")
    root "$name"
    parent[$name]=$above link[$name]=to-$name address[$name]=$net.$((first + 2))
    ip -n "$own-$above" link add "to-$name" "${same[@]}" type veth peer eth0 "${same[@]}" netns "$own-$name"
    plug_in "$above" "to-$name" "$net.$((first + 1))"
    plug_in "$name" eth0 "${address[$name]}"
    ip -n "$own-$name" route add default dev eth0
    while [[ -v parent[$above] ]]; do
        ip -n "$own-${parent[$above]}" route add "$net.$first/30" dev "${link[$above]}"
        above=${parent[$above]}
    done
}

plug_in() { # NAME DEVICE ADDRESS
    ip -n "$own-$1" -batch - <<END
address add $3/30 dev $2
link set dev $2 arp off up
END
}

host() { # NAME CONGESTION_CONTROL INITIAL_WINDOW ECN [SEND_BUFFER_BYTES]
    ip -n "$own-$1" route replace default dev eth0 congctl "$2" initcwnd "$3" ||
        fail "this kernel lacks the congestion control $2; try modprobe tcp_$2"
    setting "$1" tcp_no_metrics_save 1
    setting "$1" tcp_ecn "$4"
    setting "$1" tcp_wmem "4096 16384 ${5:-$socket_buffer_bytes}"
    setting "$1" tcp_rmem "4096 131072 $((socket_buffer_bytes * 2 - 1))"
}

offer_window() { ip -n "$own-$1" route replace default dev eth0 window "$2"; }

# netem and the queues would take an offloaded frame for one packet.
cut_into_segments() { inside "${parent[$1]}" ethtool -K "${link[$1]}" tso off gso off tx off >/dev/null; }

queue() { # NAME DEVICE ARGUMENT...
    tc -n "$own-$1" qdisc add dev "${@:2}" || fail "the kernel refused the queueing discipline: ${*:3}"
}
towards() { queue "${parent[$1]}" "${link[$1]}" root handle 1: "${@:2}"; }
back_from() { queue "$1" eth0 root handle 1: "${@:2}"; }
link_rate() { calculate "$1 * 1e6 * $frame_bytes / $packet_bytes"; }

# A token bucket with room for only the one packet that waits for tokens.
police() { towards "$1" tbf rate "$(link_rate "$2")" burst $(($3 > frame_bytes ? $3 : frame_bytes + 1)) limit "$frame_bytes"; }

narrow() { # NAME MBPS BUCKET_BYTES QDISC...
    local bucket=$(($3 + 100))
    shaper[$1]="$(link_rate "$2") dev ${link[$1]} parent 1: classid 1:1 htb burst $bucket cburst $bucket quantum $frame_bytes"
    towards "$1" htb default 1
    echo "class add ${shaper[$1]#* } rate ${shaper[$1]%% *}" | tc -n "$own-${parent[$1]}" -batch -
    queue "${parent[$1]}" "${link[$1]}" parent 1:1 "${@:4}"
}

# Reads lines of a time in microseconds and a tc command, and runs each when it is due.
on_schedule() {
    local due command wait
    while read -r due command; do
        wait=$((clock_start + due - ${EPOCHREALTIME//[!0-9]/}))
        if ((wait > 0)); then
            printf -v wait '%d.%06d' $((wait / 1000000)) $((wait % 1000000))
            sleep "$wait"
        fi
        echo "$command"
    done | tc -n "$own-$1" -batch -
}

# netem's own chains count packets, so a sender that slows down would stay in a burst for longer.
bursts() { # NAME exponential|fixed SHARES LOSSES MEAN_SOJOURNS NEXT_STATES
    LC_ALL=C awk -v seed="$((seed + 7919 * ${1#loss}))" -v device="${link[$1]}" -v dwell="$2" -v chain="$(echo ${*:3})" '
        function pick(row,    state, picked, left) {
            left = rand()
            for (state = 1; state <= states && left >= 0; state++) {
                if (table[row * states + state] > 0) picked = state
                left -= table[row * states + state]
            }
            return picked
        }
        BEGIN {
            states = int((sqrt(9 + 4 * split(chain, table, " ")) - 3) / 2 + 0.5)
            srand(seed)
            share = rand()
            for (state = pick(0); ; state = pick(2 + state)) {
                printf "%.0f qdisc change dev %s root handle 1: netem loss %.7f%%\n", 1e6 * now, device, 100 * table[states + state]
                now += table[2 * states + state] * (dwell == "fixed" ? share : -log(1 - rand()))
                share = 1
            }
        }' | on_schedule "${parent[$1]}"
}

in_steps() { # NAME STEP_SECONDS VALUES COMMAND_FORMAT EXPRESSION_OF_value
    echo "$3" | LC_ALL=C awk -v step_s="$2" -v format="%.0f $4\n" \
        "{ for (i = 1; i <= NF; i++) { value = \$i; printf format, 1e6 * step_s * steps++, $5 } }" | on_schedule "$1"
}
vary_rate() { in_steps "${parent[$1]}" "$2" "$3" "class change ${shaper[$1]#* } rate %.0f" "value * ${shaper[$1]%% *}"; }
# With a rate, netem keeps packets in order when its delay falls.
vary_ack_delay() { in_steps "$1" "$3" "$4" "qdisc change dev eth0 root handle 1: netem limit $NO_LIMIT rate 100gbit delay %.3fms" "$2 + value"; }

listen() { need iperf3 && helper inside "$1" iperf3 --server --port "$2" >/dev/null; }

# Servers have this long to start.
settle() { sleep 0.5; }
later() { settle && sleep "$1" && "${@:2}"; }

compete() { # FROM TO PORT START_SECONDS SECONDS IPERF3_OPTION...
    listen "$2" "$3"
    helper later "$4" inside "$1" iperf3 --client "${address[$2]}" --port "$3" --time "$5" --interval 0 "${@:6}" >/dev/null
}

send() { # TO PORT START_SECONDS AFTER_PORT IPERF3_OPTION...
    {
        if [[ $4 == none ]]; then settle; else while kill -0 "${stream[$4]}" 2>/dev/null; do sleep 0.01; done; fi
        sleep "$3"
        inside sender iperf3 --client "${address[$1]}" --port "$2" --title "$2" --interval 0 "${@:5}"
    } &
    stream[$2]=$!
}

await_streams() { for port in "${!stream[@]}"; do wait "${stream[$port]}"; done; }

capture() {
    need tcpdump
    # Not through `inside`: its subshell would end before tcpdump has written everything.
    ip netns exec "$own-sender" tcpdump -Z root -i eth0 -s 128 -B 65536 -w "$1" &
    recorder=$!
    # tcpdump takes a moment to start, and a second to be handed the last packets.
    sleep 1
    kill -0 "$recorder" 2>/dev/null || fail "tcpdump could not write $1"
}

remove() {
    set +e
    trap '' USR1
    [[ -v recorder ]] && sleep 1.1
    for job in $(jobs -p); do kill -- "-$job"; done 2>/dev/null
    [[ -v recorder ]] && wait "$recorder"
    for name in "${hops[@]}"; do
        kill -KILL $(ip netns pids "$own-$name") 2>/dev/null
        ip netns delete "$own-$name"
    done
} 2>/dev/null

here=sender there=receiver1
while getopts p:Rw:t:s: flag; do
    case $flag in
    p) peer_command=$OPTARG ;;
    R) here=receiver1 there=sender ;;
    w) pcap=$OPTARG ;;
    t) seconds=$OPTARG ;;
    s) seed=$OPTARG ;;
    *) fail "its opening comment lists the options" ;;
    esac
done
shift $((OPTIND - 1))
[[ $seconds$seed =~ ^[1-9][0-9]*$ ]] || fail "-t and -s take whole numbers"
need ip tc ethtool awk

trap remove EXIT
trap 'exit 130' INT TERM HUP
trap 'exit 1' USR1
build
# Each job in the background gets a process group, so that all of it can be ended.
set -m
[[ -v pcap ]] && capture "$pcap"
disturb
if [[ -v peer_command ]]; then
    inside "$there" env PEER="${address[$here]}" sh -c "$peer_command" </dev/null &
fi
if (($#)); then
    set +m
    settle
    inside "$here" env PEER="${address[$there]}" "$@"
else
    transfer
fi
