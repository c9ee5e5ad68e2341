# ---- The network, and the run.

# A new node, on a link that is so fast that nothing waits for it unless a rate is given.
proc pathlens::hop {ns parent {delay_ms 0} {mbps 4000000} {queue DropTail} {packets 100000000}} {
    set node [$ns node]
    $ns simplex-link $parent $node ${mbps}Mb ${delay_ms}ms $queue
    $ns simplex-link $node $parent 4000000Mb ${delay_ms}ms DropTail
    # ns-2 drops the packet that would reach the limit.
    $ns queue-limit $parent $node [expr {$packets + 1}]
    $ns queue-limit $node $parent 100000000
    return $node
}

# Returns its far router.
proc pathlens::add_bottleneck {ns parent bottleneck form drop_target} {
    variable packet_bytes
    variable ecn
    dict with bottleneck {}
    foreach {name value} [list thresh_ [expr {$buffer_packets / 6.0}] maxthresh_ [expr {$buffer_packets / 2.0}] \
            q_weight_ 0.01 mean_pktsize_ $packet_bytes setbit_ $ecn] {
        Queue/RED set $name $value
    }
    set far [hop $ns $parent 0 $mbps $queue $buffer_packets]
    set link [$ns link $parent $far]
    foreach factor $rate_factors {
        $ns at [expr {$step_s * ([incr step] - 1)}] "[$link link] set bandwidth_ [expr {1e6 * $mbps * $factor}]"
    }
    if {$policer_mbps} {
        TBF set debug_ false
        set policer [new TBF]
        $policer set rate_ ${policer_mbps}Mb
        $policer set bucket_ [expr {8 * $policer_bytes}]
        $policer set qlen_ 0
        $link add-to-head $policer
    }
    if {$loss != ""} {
        set model [pathlens_[expr {$loss == "model" ? $form : $loss}] $ns]
        $ns lossmodel $model $parent $far
        $model drop-target $drop_target
    }
    return $far
}

# Returns the sink.
proc pathlens::add_datagrams {ns from to traffic bytes} {
    set source [new Agent/UDP]
    set sink [new Agent/LossMonitor]
    $source set packetSize_ $bytes
    $traffic set packetSize_ $bytes
    $ns attach-agent $from $source
    $ns attach-agent $to $sink
    $ns connect $source $sink
    $traffic attach-agent $source
    $ns at 0 "$traffic start"
    return $sink
}

# Returns the meters of the sender's own flows.
proc pathlens::add_flows {ns sender entries receivers pcap} {
    variable flows
    variable routes
    variable unfinished 0
    lassign {} connections meters
    foreach flow $flows {
        dict with flow {}
        set path [lindex $routes $route]
        if {$is_own && $::pathlens::option(-cc) != ""} { dict set flow control $::pathlens::option(-cc) }
        set from [expr {$is_own ? $sender : [lindex $entries [dict get $path bottleneck]]}]
        set connection [new PathlensConnection $ns $flow $from [lindex $receivers $route] \
            [dict get $path rtt_ms] [dict get $path jitter_ms]]
        if {$after < 0} {
            $connection start_soon
        } else {
            [lindex $connections $after] when_done "$connection start_soon"
        }
        if {$is_own} {
            set meter [new PathlensMeter $ns [$connection set tcp] [$connection set sink] [llength $connections] $pcap]
            if {$pcap != ""} { $connection set when_opened "$meter write_syn [$connection set base_rtt_s] $window_bytes" }
            lappend meters $meter
            incr unfinished
            $connection when_done "if {!\[incr pathlens::unfinished -1\] && $::pathlens::ends_with_work} {$ns halt}"
        }
        lappend connections $connection
    }
    return $meters
}

proc pathlens::add_background {ns entries receivers} {
    variable background
    variable routes
    foreach source $background {
        dict with source {}
        set traffic [new Application/Traffic/Exponential]
        $traffic set rate_ ${mbps}Mb
        $traffic set burst_time_ $mean_on_s
        $traffic set idle_time_ $mean_off_s
        set from [lindex $entries [dict get [lindex $routes $route] bottleneck]]
        add_datagrams $ns $from [lindex $receivers $route] $traffic $::pathlens::packet_bytes
    }
}

proc pathlens::report {packets lost bytes seconds {more ""}} {
    puts [format "packets %d lost %d loss_rate %.4g goodput_mbps %.4g%s seconds %g" $packets $lost \
        [expr {double($lost) / max($packets, 1)}] [expr {8e-6 * $bytes / $seconds}] $more $seconds]
}

proc pathlens::report_meters {meters seconds} {
    lassign {0 0 0 0 0} packets arrived queued_s segments stall_s
    foreach meter $meters {
        incr packets [$meter set settled]
        incr arrived [$meter set arrived]
        incr segments [$meter set next]
        set queued_s [expr {$queued_s + [$meter set total_delay_s] - [$meter set arrived] * [$meter set least_delay_s]}]
        set stall_s [expr {max($stall_s, [$meter stall_s $seconds])}]
    }
    set delay_ms [expr {1e3 * max($queued_s, 0) / max($arrived, 1)}]
    report $packets [expr {$packets - $arrived}] [expr {$segments * $::pathlens::mss}] $seconds \
        [format " queue_delay_ms %.4g longest_stall_s %.3g" $delay_ms $stall_s]
}

proc pathlens::run {arguments} {
    variable defaults
    variable bottlenecks
    variable routes
    variable option
    array set option $defaults
    foreach {name value} $arguments {
        if {![info exists option($name)]} {
            puts stderr "There is no option $name. Choose from [dict keys $defaults]."
            exit 2
        }
        set option($name) $value
    }
    $::defaultRNG seed $option(-seed)
    set ns [new Simulator]
    set drop_target [set dropped [new Agent/LossMonitor]]
    if {$option(-drops) != ""} {
        set drop_target [new Trace/Drop]
        $drop_target attach [set log [open $option(-drops) w]]
        $drop_target target $dropped
    }

    set edge [$ns node]
    set sender [hop $ns $edge]
    foreach bottleneck $bottlenecks {
        set behind [dict get $bottleneck behind]
        lappend entries [expr {$behind < 0 ? $edge : [lindex $far_routers $behind]}]
        lappend far_routers [add_bottleneck $ns [lindex $entries end] $bottleneck $option(-form) $drop_target]
    }
    foreach route $routes {
        dict with route { lappend receivers [hop $ns [lindex $far_routers $bottleneck] [expr {$rtt_ms / 2.0}]] }
    }

    $ns at $option(-seconds) "$ns halt"
    if {$option(-tcp)} {
        set pcap [expr {$option(-pcap) == "" ? "" : [open_capture $option(-pcap)]}]
        set meters [add_flows $ns $sender $entries $receivers $pcap]
        add_background $ns $entries $receivers
        $ns run
        report_meters $meters [$ns now]
        if {$pcap != ""} { close $pcap }
    } else {
        set traffic [new Application/Traffic/CBR]
        set sink [add_datagrams $ns $sender [lindex $receivers 0] $traffic 100]
        $traffic set interval_ [expr {1.0 / $option(-rate)}]
        $ns run
        set lost [$dropped set npkts_]
        report [expr {[$sink set npkts_] + $lost}] $lost [$sink set bytes_] [$ns now]
    }
    if {[info exists log]} { close $log }
}

if {[info script] == $argv0} { pathlens::run $argv }
