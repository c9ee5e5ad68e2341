# ---- What is measured. A meter sees one flow's packets leave and arrive at both ends. ns-2 traces
# neither SACK blocks nor timestamps, so for a capture the meter works out what the receiver sent.

Class PathlensMeter

PathlensMeter instproc init {simulator source sink flow_number capture} {
    $self instvar ns port pcap
    set ns $simulator
    set port [expr {5001 + $flow_number}]
    set pcap $capture
    foreach name {sent settled arrived total_delay_s next acked highest longest_stall_s progress_s tsval echo} {
        $self set $name 0
    }
    $self set least_delay_s 1e9
    $self set blocks {}
    foreach {agent leaving arriving} [list $source data_leaves ack_arrives $sink ack_leaves data_arrives] {
        $agent target [$self tap $leaving [$agent target]]
        [[$agent set node_] demux] install [$agent port] [$self tap $arriving $agent]
    }
}

PathlensMeter instproc tap {event target} {
    set trace [new Trace/Hop]
    $trace set callback_ 1
    # A trace line's second field is the time, and its last two the segment and the packet's id.
    $trace proc handle {line} "$self $event \[lindex \$line 1\] \[lindex \$line 10\] \[lindex \$line 11\]"
    $trace target $target
    return $trace
}

PathlensMeter instproc data_leaves {now segment id} {
    $self instvar sent in_flight next highest progress_s pcap tsval
    if {$next >= $highest} { set progress_s $now }
    set highest [expr {max($highest, $segment + 1)}]
    set in_flight($id) [list [incr sent] $now]
    if {$pcap == ""} return
    $self write $now 1 0x10 [expr {1 + $segment * $::pathlens::mss}] 1 $::pathlens::mss [pathlens::timestamps $now $tsval]
}

PathlensMeter instproc data_arrives {now segment id} {
    $self instvar in_flight settled arrived total_delay_s least_delay_s next blocks echo progress_s
    # Packets arrive in order, so all up to this one have arrived or are lost.
    lassign $in_flight($id) settled sent_s
    unset in_flight($id)
    incr arrived
    set total_delay_s [expr {$total_delay_s + $now - $sent_s}]
    set least_delay_s [expr {min($least_delay_s, $now - $sent_s)}]
    if {$segment < $next} return
    # The segment's block, joined with those that it touches, comes first (RFC 2018).
    lassign [list $segment [expr {$segment + 1}] {}] from to others
    foreach {start end} $blocks {
        if {$start > $to || $end < $from} {
            lappend others $start $end
        } else {
            lassign [list [expr {min($from, $start)}] [expr {max($to, $end)}]] from to
        }
    }
    set blocks [expr {$from > $next ? [linsert $others 0 $from $to] : $others}]
    if {$from <= $next} {
        $self stall_s $now
        lassign [list $to $sent_s $now] next echo progress_s
    }
}

PathlensMeter instproc ack_leaves {now segment id} {
    $self instvar pcap acks blocks echo
    if {$pcap != ""} { set acks($id) [list $now $echo [lrange $blocks 0 5]] }
}

PathlensMeter instproc ack_arrives {now segment id} {
    $self instvar pcap acks tsval
    if {$pcap == ""} return
    lassign $acks($id) tsval echo blocks
    unset acks($id)
    set options [pathlens::timestamps $tsval $echo]
    if {$blocks != {}} {
        append options [binary format c4 [list 1 1 5 [expr {2 + 4 * [llength $blocks]}]]]
        foreach edge $blocks { append options [binary format I [expr {1 + $edge * $::pathlens::mss}]] }
    }
    $self write $now 0 0x10 1 [expr {1 + ($segment + 1) * $::pathlens::mss}] 0 $options
}

# The longest that data was outstanding while the receiver could read none.
PathlensMeter instproc stall_s {now} {
    $self instvar longest_stall_s progress_s next highest
    set longest_stall_s [expr {max($longest_stall_s, $next < $highest ? $now - $progress_s : 0)}]
}

# ns-2 has no handshake, and no receive window but a limit at the sender.
PathlensMeter instproc write_syn {rtt_s window} {
    $self instvar ns window_bytes window_scale syn_options
    set window_bytes $window
    for {set window_scale 0} {$window_bytes >> $window_scale > 0xffff} {incr window_scale} {}
    set syn_options [binary format ccSc8 2 4 [expr {$::pathlens::mss + 12}] [list 1 1 4 2 1 3 3 $window_scale]]
    $self write [$ns now] 1 0x02 0 0 0 $syn_options[pathlens::timestamps [$ns now] -1]
    $ns after $rtt_s "$self write_syn_ack [$ns now]"
}

PathlensMeter instproc write_syn_ack {opened} {
    $self instvar ns tsval syn_options
    set now [$ns now]
    set tsval [expr {($opened + $now) / 2}]
    $self write $now 0 0x12 0 1 0 $syn_options[pathlens::timestamps $tsval $opened]
    $self write $now 1 0x10 1 1 0 [pathlens::timestamps $now $tsval]
}

# One pcap record of raw IPv4, without its payload.
PathlensMeter instproc write {now is_sent flags seq ack length options} {
    $self instvar pcap port window_bytes window_scale ip_id
    set ends [list 0xc0000202 [expr {40000 + $port}] 0xc6336402 $port]
    if {$is_sent} { lassign $ends from from_port to to_port } else { lassign $ends to to_port from from_port }
    set header [expr {40 + [string length $options]}]
    set window [expr {$flags & 2 ? min($window_bytes, 0xffff) : $window_bytes >> $window_scale}]
    set us [expr {round(1e6 * $now)}]
    puts -nonewline $pcap [binary format "IIII ccSSSccSII SSIIccSSS" \
        [expr {$us / 1000000}] [expr {$us % 1000000}] $header [expr {$header + $length}] \
        0x45 0 [expr {$header + $length}] [incr ip_id($is_sent)] 0x4000 64 6 0 $from $to \
        $from_port $to_port $seq $ack [expr {($header - 20) << 2}] $flags $window 0 0]$options
}

proc pathlens::timestamps {sent_s echo_s} {
    binary format c4II {1 1 8 10} [expr {int(1e3 * $sent_s) + 1000}] [expr {int(1e3 * $echo_s) + 1000}]
}

proc pathlens::open_capture {name} {
    set file [open $name wb]
    set raw_ip 101
    puts -nonewline $file [binary format ISSIIII 0xa1b2c3d4 2 4 0 0 128 $raw_ip]
    return $file
}
