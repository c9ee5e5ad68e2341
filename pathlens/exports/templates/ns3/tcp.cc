// ---- Senders like Linux. ns-3's own windows grow by the whole ACK that ends a recovery, its CUBIC
// differs between versions, and it waits for a timeout where Linux would not.

// Reno, or CUBIC (RFC 9438), in whole segments. Slow start and HyStart's delay test are TcpCubic's.
class LinuxControl : public TcpCubic
{
  public:
    LinuxControl(bool isCubic, double growthDivisor)
        : m_isCubic(isCubic),
          m_growthDivisor(growthDivisor)
    {
    }

    uint32_t GetSsThresh(Ptr<const TcpSocketState> tcb, uint32_t) override
    {
        double window = tcb->GetCwndInSegments();
        m_lastMax = std::floor(window < m_lastMax ? window * (1 + BETA) / 2 : window);
        m_epochStart = -1;
        m_credit = 0;
        return std::max<uint32_t>(window * (m_isCubic ? BETA : 0.5), 2) * tcb->m_segmentSize;
    }

    void PktsAcked(Ptr<TcpSocketState> tcb, uint32_t segments, const Time& rtt) override
    {
        if (m_isCubic)
        {
            TcpCubic::PktsAcked(tcb, segments, rtt);
            FollowAckTrain(tcb);
        }
    }

    void CongestionStateSet(Ptr<TcpSocketState> tcb,
                            const TcpSocketState::TcpCongState_t state) override
    {
        TcpCubic::CongestionStateSet(tcb, state);
        m_lastMax = state == TcpSocketState::CA_LOSS ? 0 : m_lastMax;
    }

    void IncreaseWindow(Ptr<TcpSocketState> tcb, uint32_t segments) override
    {
        // Any more were selectively acknowledged before.
        segments = std::min(segments, ACK_EVERY);
        if (2 * (tcb->m_bytesInFlight + (segments + 1) * tcb->m_segmentSize) < tcb->m_cWnd)
        {
            return; // The window is not the limit.
        }
        if (tcb->m_cWnd < tcb->m_ssThresh)
        {
            return TcpCubic::IncreaseWindow(tcb, segments);
        }
        double window = tcb->GetCwndInSegments();
        double cost = m_isCubic ? CubicCost(window, segments, tcb->m_minRtt.GetSeconds()) : window;
        cost *= m_growthDivisor;
        m_credit = std::min(m_credit, cost) + segments;
        tcb->m_cWnd += uint32_t(m_credit / cost) * tcb->m_segmentSize;
        m_credit = std::fmod(m_credit, cost);
    }

  private:
    static constexpr double BETA = 717.0 / 1024, C = 0.4, FRIENDLY_GROWTH = 8.0 / 15;
    static constexpr uint32_t TRAIN_GAP_MS = 2, HYSTART_LOW_WINDOW = 16; // As in Linux's tcp_cubic.c.

    // HyStart ends slow start once close ACKs span half a round trip. TcpCubic waits for a whole
    // one, by when the window has doubled again.
    void FollowAckTrain(Ptr<TcpSocketState> tcb)
    {
        Time now = Simulator::Now();
        if (tcb->m_lastAckedSeq > m_roundEnd)
        {
            m_roundEnd = tcb->m_highTxMark;
            m_trainStart = m_trainEnd = now;
        }
        m_trainEnd = now - m_trainEnd <= MilliSeconds(TRAIN_GAP_MS) ? now : m_trainEnd;
        bool mayEnd = tcb->m_cWnd < tcb->m_ssThresh && tcb->GetCwndInSegments() >= HYSTART_LOW_WINDOW;
        if (mayEnd && m_trainEnd - m_trainStart > tcb->m_minRtt / 2)
        {
            tcb->m_ssThresh = tcb->m_cWnd;
        }
    }

    // How many segments must be acknowledged for the window to gain one.
    double CubicCost(double window, double segments, double minRttS)
    {
        double now = Simulator::Now().GetSeconds();
        if (m_epochStart < 0)
        {
            m_epochStart = now;
            m_friendly = window;
            m_plateau = std::max(m_lastMax, window);
            m_plateauS = std::cbrt((m_plateau - window) / C);
        }
        m_friendly += FRIENDLY_GROWTH * segments / window;
        double curve = C * std::pow(now - m_epochStart + minRttS - m_plateauS, 3);
        double gap = std::max(m_plateau + std::trunc(curve), std::trunc(m_friendly)) - window;
        double cost = gap > 0 ? window / gap : 100 * window;
        return std::max(std::trunc(m_lastMax ? cost : std::min(cost, 20.0)), 2.0);
    }

    bool m_isCubic;
    double m_growthDivisor;
    double m_credit = 0, m_lastMax = 0, m_epochStart = -1;
    double m_friendly = 0, m_plateau = 0, m_plateauS = 0;
    SequenceNumber32 m_roundEnd;
    Time m_trainStart, m_trainEnd;
};

// ns-3 3.37 crashes on an empty segment if the receive window is exactly full during a recovery.
// So a window without room for a whole segment counts as closed, as it does in Linux.
class WholeSegmentSocket : public TcpSocketBase
{
  public:
    WholeSegmentSocket()
    {
        m_txBuffer->SetRWndCallback(MakeCallback(&WholeSegmentSocket::UsableWindow, this));
    }

  private:
    uint32_t UsableWindow() const
    {
        return UnAckDataCount() + MSS <= GetRWnd() ? GetRWnd() : 0;
    }
};

// What RACK and tail-loss probes (RFC 8985) come to on a path that does not reorder.
class LinuxSocket : public WholeSegmentSocket
{
  protected:
    uint32_t SendDataPacket(SequenceNumber32 seq, uint32_t maxSize, bool withAck) override
    {
        SequenceNumber32 sndMax = m_tcb->m_highTxMark;
        uint32_t size = TcpSocketBase::SendDataPacket(seq, maxSize, withAck);
        if (seq < sndMax)
        {
            m_resent.remove_if([seq](const Resent& it) { return it.seq == seq; });
            m_resent.push_back({seq, size, sndMax});
        }
        else
        {
            ArmProbe();
        }
        return size;
    }

    // A retransmission is lost once anything that was sent after it has arrived.
    void ReceivedAck(Ptr<Packet> packet, const TcpHeader& header) override
    {
        TcpOptionSack::SackList blocks;
        if (header.HasOption(TcpOption::SACK))
        {
            blocks = DynamicCast<const TcpOptionSack>(header.GetOption(TcpOption::SACK))->GetSackList();
        }
        blocks.emplace_back(m_txBuffer->HeadSequence(), header.GetAckNumber());
        std::list<Resent> lost, waiting;
        for (const Resent& it : m_resent)
        {
            bool hasArrived = false, isOvertaken = false;
            for (auto [from, to] : blocks)
            {
                hasArrived |= from <= it.seq && it.seq < to;
                isOvertaken |= it.sndMax < to;
            }
            if (hasArrived)
            {
                lost.splice(lost.end(), waiting);
            }
            else
            {
                (isOvertaken ? lost : waiting).push_back(it);
            }
        }
        m_resent = waiting;
        TcpSocketBase::ReceivedAck(packet, header);
        for (const Resent& it : lost)
        {
            SendDataPacket(it.seq, it.size, true);
        }
        ArmProbe();
    }

    // Any progress restarts the timer.
    void NewAck(const SequenceNumber32& seq, bool) override
    {
        TcpSocketBase::NewAck(seq, true);
    }

    // A timeout during a recovery does not lower the threshold again.
    void ReTxTimeout() override
    {
        bool wasReduced = m_tcb->m_congState >= TcpSocketState::CA_CWR;
        uint32_t threshold = m_tcb->m_ssThresh;
        m_resent.clear();
        TcpSocketBase::ReTxTimeout();
        m_tcb->m_ssThresh = wasReduced ? threshold : m_tcb->m_ssThresh.Get();
    }

  private:
    struct Resent
    {
        SequenceNumber32 seq;
        uint32_t size;
        SequenceNumber32 sndMax;
    };

    void ArmProbe()
    {
        m_probe.Cancel();
        if (UnAckDataCount() > MSS)
        {
            Time wait = m_rtt->GetEstimate() * 2 + MilliSeconds(2);
            m_probe = Simulator::Schedule(wait, &LinuxSocket::Probe, this);
        }
    }

    void Probe()
    {
        if (m_tcb->m_congState == TcpSocketState::CA_OPEN && m_state == ESTABLISHED)
        {
            // Room for one new segment, whose ACK shows what became of the others.
            uint32_t window = m_tcb->m_cWnd;
            m_tcb->m_cWnd = BytesInFlight() + MSS;
            SendPendingData(true);
            m_tcb->m_cWnd = window;
            m_probe.Cancel();
        }
    }

    std::list<Resent> m_resent; // In order of sending.
    EventId m_probe;
};

void
ConfigureHosts()
{
    Config::SetDefault("ns3::TcpSocket::SegmentSize", UintegerValue(MSS));
    Config::SetDefault("ns3::TcpSocket::InitialCwnd", UintegerValue(INITIAL_WINDOW));
    Config::SetDefault("ns3::TcpSocket::DelAckCount", UintegerValue(ACK_EVERY));
    // With ns-3's 200 ms, a lone segment would time out before its ACK, every time.
    Config::SetDefault("ns3::TcpSocket::DelAckTimeout", TimeValue(Seconds(DELAYED_ACK_MS / 1e3)));
    Config::SetDefault("ns3::TcpSocket::ConnTimeout", TimeValue(Seconds(1)));
    Config::SetDefault("ns3::TcpSocket::DataRetries", UintegerValue(15));
    Config::SetDefault("ns3::TcpSocketBase::MinRto", TimeValue(Seconds(MIN_RTO_MS / 1e3)));
    // Linux puts its floor under the variance term, where RFC 6298 has the clock's step.
    Config::SetDefault("ns3::TcpSocketBase::ClockGranularity", TimeValue(Seconds(MIN_RTO_MS / 1e3)));
    Config::SetDefault("ns3::TcpSocketBase::Sack", BooleanValue(HAS_SACK));
    Config::SetDefault("ns3::TcpSocketBase::UseEcn", StringValue(HAS_ECN ? "On" : "Off"));
}

// `control` is one of a flow's, or the name of one of ns-3's types.
Ptr<TcpSocketBase>
CreateSender(Ptr<Node> node, std::string control, double growthDivisor)
{
    bool isLinux = RECOVERS_AS_LINUX && control.rfind("ns3::", 0) != 0;
    Ptr<TcpSocketBase> socket = CreateObject<WholeSegmentSocket>();
    if (isLinux)
    {
        socket = CreateObject<LinuxSocket>();
        socket->SetRetxThresh(1);
    }
    control = control == "bbr" ? "ns3::TcpBbr" : control;
    socket->SetNode(node);
    socket->SetTcp(node->GetObject<TcpL4Protocol>());
    socket->SetRtt(CreateObject<RttMeanDeviation>());
    socket->SetPacingStatus(IS_PACED || control == "ns3::TcpBbr");
    socket->SetRecoveryAlgorithm(CreateObject<TcpPrrRecovery>());
    socket->SetCongestionControlAlgorithm(
        control == "cubic" || control == "reno"
            ? Ptr<TcpCongestionOps>(CreateObject<LinuxControl>(control == "cubic", growthDivisor))
            : ObjectFactory(control).Create<TcpCongestionOps>());
    return socket;
}
