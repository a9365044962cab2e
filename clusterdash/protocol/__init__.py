"""What engine, agents and clients say to each other.

`wire` has the frames. `requests` and `orders` go from the engine to an agent; `reports` and `facts` come back.
`control` passes between a client and the engine. Agents run only `wire` and `peers`: the rest is types.

An upgrade can put a new engine in charge of old agents. So these never change, and only gain fields: the frames, the
reports, the requests that are marked `stable`, the way that a connection is handed to a running agent, and `control`.
Raise VERSION with any other change.
"""

VERSION = 7
