"""Running studies on Ray: the cluster, the queue and each study's Tune driver."""
