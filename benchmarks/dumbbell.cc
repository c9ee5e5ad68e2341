// Bulk Reno flows through one drop-tail link in ns-3: the peer of benchmarks/simulator.py.
// Prints the data packets sent and the payload bytes received.

#include "ns3/applications-module.h"
#include "ns3/core-module.h"
#include "ns3/internet-module.h"
#include "ns3/point-to-point-module.h"

#include <iostream>

using namespace ns3;

static uint64_t dataPackets = 0;

static void CountData(Ptr<const Packet> packet) { dataPackets += packet->GetSize() > 1000; }

int main(int argc, char** argv)
{
    uint32_t flows = 0, bufferPackets = 0;
    double mbps = 0, rttMs = 0, seconds = 0;
    CommandLine options;
    options.AddValue("flows", "Bulk flows", flows);
    options.AddValue("mbps", "The link's rate", mbps);
    options.AddValue("rtt", "The round trip in ms", rttMs);
    options.AddValue("buffer", "The link's buffer in packets", bufferPackets);
    options.AddValue("seconds", "How long to run", seconds);
    options.Parse(argc, argv);

    Config::SetDefault("ns3::TcpL4Protocol::SocketType", StringValue("ns3::TcpLinuxReno"));
    Config::SetDefault("ns3::TcpSocket::SegmentSize", UintegerValue(1448));
    Config::SetDefault("ns3::TcpSocket::DelAckTimeout", TimeValue(MilliSeconds(40)));
    Config::SetDefault("ns3::TcpSocket::SndBufSize", UintegerValue(1 << 20));
    Config::SetDefault("ns3::TcpSocket::RcvBufSize", UintegerValue(1 << 20));
    Config::SetDefault("ns3::TcpSocketBase::MinRto", TimeValue(MilliSeconds(200)));

    NodeContainer hosts(2);
    PointToPointHelper link;
    link.SetDeviceAttribute("DataRate", DataRateValue(DataRate(uint64_t(mbps * 1e6))));
    link.SetChannelAttribute("Delay", TimeValue(Seconds(rttMs / 2e3)));
    link.SetQueue("ns3::DropTailQueue", "MaxSize", QueueSizeValue({PACKETS, bufferPackets}));
    link.DisableFlowControl(); // Keeps the default FqCoDel off the link.
    NetDeviceContainer devices = link.Install(hosts);
    devices.Get(0)->TraceConnectWithoutContext("MacTx", MakeCallback(CountData));
    InternetStackHelper().Install(hosts);
    Ipv4InterfaceContainer addresses = Ipv4AddressHelper("10.0.0.0", "/24").Assign(devices);

    InetSocketAddress server(addresses.GetAddress(1), 5001);
    auto sink = PacketSinkHelper("ns3::TcpSocketFactory", server).Install(hosts.Get(1)).Get(0);
    BulkSendHelper sender("ns3::TcpSocketFactory", server);
    sender.SetAttribute("SendSize", UintegerValue(1448));
    for (uint32_t flow = 0; flow < flows; flow++)
        sender.Install(hosts.Get(0)).Start(MilliSeconds(10 * flow));

    Simulator::Stop(Seconds(seconds));
    Simulator::Run();
    std::cout << dataPackets << ' ' << DynamicCast<PacketSink>(sink)->GetTotalRx() << '\n';
    Simulator::Destroy();
}
