"""The daemon: it joins the sources to the engine, keeps the state, and answers the commands on the node."""
