// ---- The applications, and what is measured.

// One TCP connection: an application that writes, and one that reads at once.
class Connection
{
  public:
    Connection(const Flow& flow, Ptr<TcpSocketBase> socket, const Hop& receiver, uint16_t port)
        : m_flow(flow),
          m_socket(socket),
          m_peer(receiver.address, port),
          m_left(flow.turns.empty() ? UINT64_MAX : 0)
    {
        Ptr<Socket> listener = Socket::CreateSocket(receiver.node, TcpSocketFactory::GetTypeId());
        uint32_t window = flow.windowBytes ? flow.windowBytes : SOCKET_BUFFER_BYTES;
        listener->SetAttribute("RcvBufSize", UintegerValue(window));
        listener->Bind(InetSocketAddress(Ipv4Address::GetAny(), port));
        listener->Listen();
        listener->SetAcceptCallback({}, MakeCallback(&Connection::Accept, this));
        uint32_t buffer = flow.sendBufferBytes ? flow.sendBufferBytes : SOCKET_BUFFER_BYTES;
        socket->SetAttribute("SndBufSize", UintegerValue(buffer));
        socket->SetSendCallback(MakeCallback(&Connection::Write, this));
    }

    void StartSoon()
    {
        Simulator::Schedule(Seconds(m_flow.startS), [this] {
            m_socket->Bind();
            m_socket->Connect(m_peer);
        });
    }

    std::vector<std::function<void()>> whenDone;
    uint64_t deliveredBytes = 0;
    // The longest that data was outstanding while the receiver could read none.
    double LongestStallS() const
    {
        bool isWaiting = deliveredBytes < m_writtenBytes;
        return std::max(m_longestStallS, isWaiting ? Simulator::Now().GetSeconds() - m_progressS : 0);
    }

  private:
    void Accept(Ptr<Socket> socket, const Address&)
    {
        socket->SetRecvCallback(MakeCallback(&Connection::Read, this));
    }

    void Read(Ptr<Socket> socket)
    {
        m_longestStallS = LongestStallS();
        m_progressS = Simulator::Now().GetSeconds();
        for (Ptr<Packet> data; (data = socket->Recv()) && data->GetSize();)
        {
            deliveredBytes += data->GetSize();
        }
    }

    // Called once connected, whenever the buffer has more room, and after each wait.
    void Write(Ptr<Socket>, uint32_t)
    {
        double now = Simulator::Now().GetSeconds();
        if (m_isWaiting || (m_flow.stopS && now >= m_flow.stopS))
        {
            return;
        }
        if (m_left == 0 && m_socket->GetTxBuffer()->Size() == 0)
        {
            return NextTurn();
        }
        if (m_isFull && m_flow.sendBufferBytes && m_socket->GetTxBuffer()->Size() > m_flow.wakeBytes)
        {
            return;
        }
        m_isFull = false;
        for (uint32_t size; (size = std::min<uint64_t>(m_left, MSS)) && size <= m_socket->GetTxAvailable();)
        {
            m_progressS = deliveredBytes == m_writtenBytes ? now : m_progressS;
            m_socket->Send(Create<Packet>(size), 0);
            m_left -= size;
            m_writtenBytes += size;
            if (m_flow.appMbps)
            {
                return Wait(8e-6 * size / m_flow.appMbps);
            }
        }
        m_isFull = m_left > 0;
    }

    void NextTurn()
    {
        if (m_turn < m_flow.turns.size())
        {
            m_left = m_flow.turns[m_turn].bytes;
            return Wait(m_flow.turns[m_turn++].waitS);
        }
        for (auto& action : std::exchange(whenDone, {}))
        {
            action();
        }
    }

    void Wait(double seconds)
    {
        m_isWaiting = true;
        Simulator::Schedule(Seconds(seconds), [this] {
            m_isWaiting = false;
            Write(nullptr, 0);
        });
    }

    Flow m_flow;
    Ptr<TcpSocketBase> m_socket;
    InetSocketAddress m_peer;
    uint64_t m_left, m_writtenBytes = 0;
    size_t m_turn = 0;
    bool m_isWaiting = false, m_isFull = false;
    double m_progressS = 0, m_longestStallS = 0;
};

void
StartBackground(const Network& network)
{
    const uint32_t payloadBytes = PACKET_BYTES - 28;
    auto period = [](double meanS) {
        return StringValue("ns3::ExponentialRandomVariable[Mean=" + std::to_string(meanS) + "]");
    };
    for (const Background& it : BACKGROUND)
    {
        static uint16_t port = 4000;
        const Hop& receiver = network.receivers[it.route];
        Address to = InetSocketAddress(receiver.address, ++port);
        PacketSinkHelper("ns3::UdpSocketFactory", to).Install(receiver.node);
        OnOffHelper source("ns3::UdpSocketFactory", to);
        source.SetConstantRate(DataRate(1e6 * it.mbps * payloadBytes / PACKET_BYTES), payloadBytes);
        source.SetAttribute("OnTime", period(it.meanOnS));
        source.SetAttribute("OffTime", period(it.meanOffS));
        source.Install(network.others[ROUTES[it.route].bottleneck]);
    }
}

// Follows the sender's data packets to one receiver, by their IP identification.
struct Meter
{
    void Sent(Ptr<const Packet> packet, Ptr<Ipv4>, uint32_t)
    {
        if (Ipv4Header header; IsData(packet, header))
        {
            sent[header.GetIdentification()] = {++sentPackets, Simulator::Now().GetSeconds()};
        }
    }

    void Arrived(Ptr<const Packet> packet, Ptr<Ipv4>, uint32_t)
    {
        if (Ipv4Header header; IsData(packet, header))
        {
            auto [number, sentS] = sent[header.GetIdentification()];
            double delayS = Simulator::Now().GetSeconds() - sentS;
            settledPackets = number;
            arrivedPackets++;
            totalDelayS += delayS;
            leastDelayS = std::min(leastDelayS, delayS);
        }
    }

    bool IsData(Ptr<const Packet> packet, Ipv4Header& header) const
    {
        const uint32_t longestTcpHeader = 60;
        packet->PeekHeader(header);
        return header.GetSource() == from && header.GetDestination() == to &&
               header.GetPayloadSize() > longestTcpHeader;
    }

    Ipv4Address from, to;
    std::map<uint16_t, std::pair<uint64_t, double>> sent = {};
    // Packets arrive in order, so all up to the last that did have arrived or are lost.
    uint64_t sentPackets = 0, settledPackets = 0, arrivedPackets = 0;
    double totalDelayS = 0, leastDelayS = 1e9;
};
