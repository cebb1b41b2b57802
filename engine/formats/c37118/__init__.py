"""The frames of IEEE C37.118.2-2011, which contain those of C37.118-2005."""
