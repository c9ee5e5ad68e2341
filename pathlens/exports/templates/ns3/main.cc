int
main(int argc, char* argv[])
{
    bool tcp = SENDS_TCP;
    double seconds = RUN_SECONDS, packetRate = STEADY_PACKETS_PER_SECOND;
    std::string control, pcap, drops;
    RngSeedManager::SetRun(SEED);
    ConfigureHosts();
    Config::SetDefault("ns3::PcapFileWrapper::CaptureSize", UintegerValue(128));
    CommandLine command;
    command.AddValue("tcp", "Run the TCP transfer, and not a steady stream", tcp);
    command.AddValue("seconds", "Length of the run", seconds);
    command.AddValue("cc", "cubic, reno, bbr, or ns-3's own TCP with a type like ns3::TcpVegas", control);
    command.AddValue("pcap", "File for a capture at the sender", pcap);
    command.AddValue("drops", "File for the number and time of each packet the model drops", drops);
    command.AddValue("packetRate", "Packets a second in the steady stream", packetRate);
    command.Parse(argc, argv);

    std::ofstream dropLog(drops);
    Network network = Build(&dropLog);
    if (!pcap.empty())
    {
        PointToPointHelper().EnablePcap(pcap, network.sender.ownEnd, false, true);
    }
    std::deque<Meter> meters;
    for (const Hop& receiver : network.receivers)
    {
        Meter* meter = &meters.emplace_back(Meter{network.sender.address, receiver.address});
        network.sender.node->GetObject<Ipv4>()->TraceConnectWithoutContext("Tx", MakeCallback(&Meter::Sent, meter));
        receiver.node->GetObject<Ipv4>()->TraceConnectWithoutContext("Rx", MakeCallback(&Meter::Arrived, meter));
    }

    std::deque<Connection> connections;
    int unfinished = 0;
    for (const Flow& flow : tcp ? FLOWS : std::vector<Flow>())
    {
        Ptr<Node> host = flow.isOwn ? network.sender.node : network.others[ROUTES[flow.route].bottleneck];
        auto socket = CreateSender(host, flow.isOwn && !control.empty() ? control : flow.control, flow.growthDivisor);
        Connection& it = connections.emplace_back(flow, socket, network.receivers[flow.route], 5001 + connections.size());
        flow.after < 0 ? it.StartSoon() : connections[flow.after].whenDone.push_back([&it] { it.StartSoon(); });
        if (ENDS_WITH_WORK && flow.isOwn)
        {
            unfinished++;
            it.whenDone.push_back([&unfinished] { --unfinished ? void() : Simulator::Stop(); });
        }
    }
    const uint32_t steadyBytes = 100;
    if (tcp)
    {
        StartBackground(network);
    }
    else
    {
        Address to = InetSocketAddress(network.receivers[0].address, 5001);
        PacketSinkHelper("ns3::UdpSocketFactory", to).Install(network.receivers[0].node);
        UdpClientHelper sender(to);
        sender.SetAttribute("MaxPackets", UintegerValue(UINT32_MAX));
        sender.SetAttribute("Interval", TimeValue(Seconds(1 / packetRate)));
        sender.SetAttribute("PacketSize", UintegerValue(steadyBytes));
        sender.Install(network.sender.node);
    }

    Simulator::Stop(Seconds(seconds));
    Simulator::Run();

    double packets = 0, arrived = 0, queuedS = 0, stallS = 0;
    for (const Meter& it : meters)
    {
        packets += it.settledPackets;
        arrived += it.arrivedPackets;
        queuedS += std::max(it.totalDelayS - it.arrivedPackets * it.leastDelayS, 0.0);
    }
    double bytes = tcp ? 0 : arrived * steadyBytes;
    for (size_t i = 0; i < connections.size() && FLOWS[i].isOwn; i++)
    {
        bytes += connections[i].deliveredBytes;
        stallS = std::max(stallS, connections[i].LongestStallS());
    }
    seconds = Simulator::Now().GetSeconds();
    std::printf("packets %.0f lost %.0f loss_rate %.4g goodput_mbps %.4g queue_delay_ms %.4g "
                "longest_stall_s %.3g seconds %g\n",
                packets,
                packets - arrived,
                (packets - arrived) / std::max(packets, 1.0),
                8e-6 * bytes / seconds,
                1e3 * queuedS / std::max(arrived, 1.0),
                stallS,
                seconds);
    Simulator::Destroy();
}
