"""Live data: C37.118 streams, folders that grow, and the quick measures that raise an alarm."""
