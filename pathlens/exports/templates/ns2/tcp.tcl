# ---- Senders like Linux. Agent/TCP/Linux finds losses much as Linux does, but its CUBIC is that of
# 2007. So a timer steers the agent's own growth along today's curve (RFC 9438).

Class PathlensConnection

PathlensConnection instproc init {simulator flow from to rtt_ms jitter_ms} {
    $self instvar ns tcp sink turns app_mbps start_s stop_s base_rtt_s when_opened when_done
    dict with flow {}
    set ns $simulator
    set base_rtt_s [expr {$rtt_ms / 1e3}]
    lassign {} when_opened when_done

    set tcp [new Agent/TCP/Linux]
    $tcp set packetSize_ $::pathlens::mss
    $tcp set timestamps_ true
    $tcp set ts_option_size_ [expr {$::pathlens::packet_bytes - $::pathlens::mss - 40}]
    $tcp set syn_ false
    $tcp set windowInit_ $::pathlens::initial_window
    $tcp set window_ [expr {max($window_bytes / $::pathlens::mss, 1)}]
    # This agent lets its congestion window grow past window_.
    $tcp set maxcwnd_ [$tcp set window_]
    # Linux's floor lies under the variance term, and so comes on top of the round trip.
    $tcp set minrto_ [expr {$base_rtt_s + $::pathlens::min_rto_ms / 1e3}]
    $tcp set tcpTick_ 0.001
    $tcp set ecn_ $::pathlens::ecn
    # Without any jitter, a drop-tail queue favours some flows by phase alone.
    $tcp set overhead_ [expr {2e-3 * $jitter_ms}]
    $tcp set increase_num_ [expr {1.0 / $growth_divisor}]
    $tcp proc done {} "$self next_turn"
    # These windows grow by the ACK, where Linux's grow by the segment; so each segment gets one.
    set sink [new Agent/TCPSink/Sack1]
    $sink set ts_echo_rfc1323_ true
    $ns attach-agent $from $tcp
    $ns attach-agent $to $sink
    $ns connect $tcp $sink
    $self set control $control
}

PathlensConnection instproc start_soon {} {
    $self instvar ns start_s
    $ns after $start_s "$self connect"
}

# The handshake is not simulated, but takes its time.
PathlensConnection instproc connect {} {
    $self instvar ns base_rtt_s when_opened
    eval $when_opened
    $ns after $base_rtt_s "$self start"
}

PathlensConnection instproc start {} {
    $self instvar ns tcp control turns stop_s
    switch -glob $control {
        reno {}
        cubic {
            $tcp set decrease_num_ 0.7
            $self steer 0 0 0 0 0
        }
        Linux/* { $tcp select_ca [string range $control 6 end] }
        default { error "-cc takes cubic, reno or Linux/NAME, not $control" }
    }
    if {$turns == {}} { $self write 1000000000 } else { $self next_turn }
    if {$stop_s} { $ns at [expr {max($stop_s, [$ns now])}] "$self set left 0; $tcp advance 0" }
}

PathlensConnection instproc next_turn {} {
    $self instvar ns turns left when_done
    if {[info exists left] && $left > 0} return
    if {$turns == {}} {
        foreach action $when_done { eval $action }
        return [set when_done {}]
    }
    set turns [lassign $turns wait_s bytes]
    $ns after $wait_s "$self write [expr {($bytes + $::pathlens::mss - 1) / $::pathlens::mss}]"
}

PathlensConnection instproc write {segments} {
    $self instvar ns tcp app_mbps left
    if {[incr left $segments] == 0} return
    set now [expr {$app_mbps ? 1 : $left}]
    incr left -$now
    $tcp advanceby $now
    if {$left} { $ns after [expr {8e-6 * $::pathlens::mss / $app_mbps}] "$self write 0" }
}

# Twice a round trip, sets how many segments the window gains in the next.
PathlensConnection instproc steer {cuts last_window plateau plateau_at friendly} {
    $self instvar ns tcp base_rtt_s
    set window [$tcp set cwnd_]
    set rtt_s [expr {max([$tcp set rtt_] * [$tcp set tcpTick_], $base_rtt_s, 0.002)}]
    if {[$tcp set ncwndcuts_] != $cuts} {
        set cuts [$tcp set ncwndcuts_]
        set friendly [$tcp set ssthresh_]
        set plateau [expr {$last_window < $plateau ? 0.85 * $last_window : $last_window}]
        set plateau_at [expr {[$ns now] + pow(max($plateau - $friendly, 0) / 0.4, 1 / 3.0)}]
    }
    if {$window >= [$tcp set ssthresh_]} {
        set friendly [expr {$friendly + 0.53 / 2}]
        set curve [expr {$plateau + 0.4 * pow([$ns now] + $base_rtt_s - $plateau_at, 3)}]
        set gap [expr {max($curve, $friendly) - $window}]
        $tcp set increase_num_ [expr {min(max($gap, $cuts ? 0.01 : $window / 20), $window / 2)}]
    } elseif {!$cuts && $window >= 16 && $rtt_s > $base_rtt_s + min(max($base_rtt_s / 8, 0.004), 0.016)} {
        # HyStart: the queue is growing, so slow start ends.
        $tcp set ssthresh_ [expr {int($window)}]
        lassign [list $window [$ns now] $window] plateau plateau_at friendly
    }
    $ns after [expr {$rtt_s / 2}] "$self steer $cuts $window $plateau $plateau_at $friendly"
}

PathlensConnection instproc when_done {action} {
    $self instvar when_done
    lappend when_done $action
}
