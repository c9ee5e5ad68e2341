// ---- The network.

double
ValueNow(const Steps& steps, double otherwise)
{
    if (steps.values.empty())
    {
        return otherwise;
    }
    size_t step = Simulator::Now().GetSeconds() / steps.stepS;
    return steps.values[std::min(step, steps.values.size() - 1)];
}

// What a packet meets before a bottleneck's queue: the path's loss, then a token bucket.
class Ingress : public ErrorModel
{
  public:
    Ingress(const Bottleneck& neck, std::ostream* log)
        : m_neck(neck),
          m_log(log),
          m_tokens(neck.policerBytes)
    {
    }

  private:
    bool DoCorrupt(Ptr<Packet> packet) override
    {
        double now = Simulator::Now().GetSeconds();
        m_packets++;
        if (m_neck.loss && m_neck.loss->IsCorrupt(packet))
        {
            *m_log << m_packets - 1 << ' ' << std::fixed << now << '\n';
            return true;
        }
        m_tokens += (now - std::exchange(m_filledAt, now)) * m_neck.policerMbps / 8e-6;
        m_tokens = std::min(m_tokens, m_neck.policerBytes);
        double bytes = m_neck.policerMbps ? packet->GetSize() - PppHeader().GetSerializedSize() : 0;
        bool exceeds = bytes > m_tokens;
        m_tokens -= exceeds ? 0 : bytes;
        return exceeds;
    }

    void DoReset() override
    {
    }

    Bottleneck m_neck;
    std::ostream* m_log;
    double m_tokens, m_filledAt = 0;
    uint64_t m_packets = 0;
};

// A channel whose delay may vary, and which may deliver in batches. It keeps packets in order.
class Wire : public PointToPointChannel
{
  public:
    struct Direction
    {
        double delayMs = 0, jitterMs = 0, batchWaitMs = 0, heldJitterMs = 0;
        Steps extraDelayMs = {};
        double lastArrivalMs = 0, heldMs = 0, redrawAtMs = 0;
    };

    Wire(Direction down, Direction up)
        : m_directions{down, up}
    {
    }

    bool TransmitStart(Ptr<const Packet> packet, Ptr<PointToPointNetDevice> from, Time txTime) override
    {
        int index = from == GetSource(0) ? 0 : 1;
        Direction& way = m_directions[index];
        double nowMs = 1e3 * Simulator::Now().GetSeconds();
        // Packets keep their order, so a fresh draw for each would add far more than the mean.
        if (way.heldJitterMs && nowMs >= way.redrawAtMs)
        {
            way.heldMs = m_random->GetValue(0, 2 * way.heldJitterMs);
            way.redrawAtMs = nowMs + 2 * way.heldJitterMs;
        }
        double arrivalMs = nowMs + 1e3 * txTime.GetSeconds() + way.delayMs + way.heldMs +
                           ValueNow(way.extraDelayMs, 0) + m_random->GetValue(0, 2 * way.jitterMs);
        if (arrivalMs > way.lastArrivalMs)
        {
            way.lastArrivalMs = arrivalMs + m_random->GetValue(0, 2 * way.batchWaitMs);
        }
        else
        {
            way.lastArrivalMs += 1e-5; // Rounding to nanoseconds must not reorder them.
        }
        Ptr<PointToPointNetDevice> to = GetDestination(index);
        Simulator::ScheduleWithContext(to->GetNode()->GetId(),
                                       Seconds((way.lastArrivalMs - nowMs) / 1e3),
                                       &PointToPointNetDevice::Receive,
                                       to,
                                       packet->Copy());
        return true;
    }

  private:
    Direction m_directions[2];
    Ptr<UniformRandomVariable> m_random = CreateObject<UniformRandomVariable>();
};

// A node of the tree, with both ends of the link to its parent.
struct Hop
{
    Ptr<Node> node;
    Ptr<PointToPointNetDevice> parentEnd, ownEnd;
    Ipv4Address address;
};

// The new link is so fast that nothing waits for it.
Hop
AddHop(Ptr<Node> parent, Wire::Direction down = {}, Wire::Direction up = {})
{
    static Ipv4AddressHelper addresses("198.18.0.0", "255.255.255.252");
    Ptr<Node> node = CreateObject<Node>();
    InternetStackHelper stack;
    stack.SetIpv6StackInstall(false);
    stack.Install(node);
    if (!parent)
    {
        return {node, nullptr, nullptr, {}};
    }
    Ptr<Wire> wire = CreateObject<Wire>(down, up);
    NetDeviceContainer ends;
    for (Ptr<Node> each : {parent, node})
    {
        auto end = CreateObject<PointToPointNetDevice>();
        end->SetAddress(Mac48Address::Allocate());
        end->SetDataRate(DataRate("4000Gbps"));
        end->SetMtu(std::max(PACKET_BYTES, 1500u));
        end->SetQueue(CreateObject<DropTailQueue<Packet>>());
        end->GetQueue()->SetMaxSize(QueueSize("100000000p"));
        each->AddDevice(end);
        end->Attach(wire);
        ends.Add(end);
    }
    Ipv4Address address = addresses.Assign(ends).GetAddress(1);
    addresses.NewNetwork();
    return {node, wire->GetPointToPointDevice(0), wire->GetPointToPointDevice(1), address};
}

void
FollowRate(const Bottleneck& neck, Ptr<PointToPointNetDevice> device, Ptr<TbfQueueDisc> shaper)
{
    double bitsPerS = 1e6 * neck.mbps * ValueNow(neck.rateFactors, 1);
    double framing = 1 + double(PppHeader().GetSerializedSize()) / PACKET_BYTES;
    shaper ? shaper->SetRate(DataRate(bitsPerS)) : device->SetDataRate(DataRate(bitsPerS * framing));
    const Steps& steps = neck.rateFactors;
    if (Simulator::Now().GetSeconds() < steps.stepS * steps.values.size())
    {
        Simulator::Schedule(Seconds(steps.stepS) + NanoSeconds(1), FollowRate, neck, device, shaper);
    }
}

// Gives a device a bottleneck's rate and queue.
void
Narrow(Ptr<PointToPointNetDevice> device, const Bottleneck& neck)
{
    // One packet waits in the device, unless a shaper holds them all back.
    uint32_t packets = neck.shaperBytes ? neck.bufferPackets : std::max(neck.bufferPackets, 2u) - 1;
    device->GetQueue()->SetMaxSize(QueueSize("1p"));
    auto flowControl = CreateObject<NetDeviceQueueInterface>();
    flowControl->GetTxQueue(0)->ConnectQueueTraces(device->GetQueue());
    device->AggregateObject(flowControl);

    std::string type = "ns3::" + neck.queue + "QueueDisc";
    Config::SetDefault(type + "::MaxSize", QueueSizeValue({PACKETS, packets}));
    Config::SetDefaultFailSafe(type + "::UseEcn", BooleanValue(HAS_ECN));
    Config::SetDefault("ns3::RedQueueDisc::MinTh", DoubleValue(packets / 6.0));
    Config::SetDefault("ns3::RedQueueDisc::MaxTh", DoubleValue(packets / 2.0));
    Config::SetDefault("ns3::RedQueueDisc::QW", DoubleValue(0.01));
    Config::SetDefault("ns3::RedQueueDisc::LInterm", DoubleValue(10));
    Config::SetDefault("ns3::RedQueueDisc::MeanPktSize", UintegerValue(PACKET_BYTES));
    Config::SetDefault("ns3::RedQueueDisc::LinkBandwidth", DataRateValue(DataRate(1e6 * neck.mbps)));
    TrafficControlHelper queues;
    if (neck.shaperBytes)
    {
        uint16_t root = queues.SetRootQueueDisc("ns3::TbfQueueDisc", "Burst", UintegerValue(neck.shaperBytes));
        queues.AddChildQueueDisc(root, queues.AddQueueDiscClasses(root, 1, "ns3::QueueDiscClass")[0], type);
    }
    else
    {
        queues.SetRootQueueDisc(type);
    }
    FollowRate(neck, device, DynamicCast<TbfQueueDisc>(queues.Install(device).Get(0)));
}

struct Network
{
    Hop sender;
    std::vector<Ptr<Node>> others; // For each bottleneck, the host of its competing traffic.
    std::vector<Hop> receivers;    // For each route.
};

Network
Build(std::ostream* dropLog)
{
    Network network;
    Ptr<Node> edge = AddHop(nullptr).node;
    network.sender = AddHop(edge);
    std::vector<Ptr<Node>> farRouters;
    for (const Bottleneck& neck : Bottlenecks())
    {
        Ptr<Node> parent = neck.behind < 0 ? edge : farRouters[neck.behind];
        network.others.push_back(AddHop(parent).node);
        Hop near = AddHop(parent);
        near.ownEnd->SetReceiveErrorModel(CreateObject<Ingress>(neck, dropLog));
        Hop far = AddHop(near.node, {0, 0, neck.batchWaitMs});
        Narrow(far.parentEnd, neck);
        farRouters.push_back(far.node);
    }
    for (const Route& route : ROUTES)
    {
        Wire::Direction back = {route.rttMs / 2, route.jitterMs, route.batchWaitMs, route.heldJitterMs, route.extraDelayMs};
        network.receivers.push_back(AddHop(farRouters[route.bottleneck], {route.rttMs / 2}, back));
    }
    Ipv4GlobalRoutingHelper::PopulateRoutingTables();
    return network;
}
