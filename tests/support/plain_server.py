"""A stdio MCP server that starts at once, and misbehaves on request.

Each call is added to the file named by CALLS. TOOLS, in JSON, replaces its list. QUIRK changes how it starts.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

QUIRK = os.environ.get("QUIRK")
NAMES = "echo reply error about crash hang pair print flood grow ask spawn"
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
tools = json.loads(os.environ.get("TOOLS", "0")) or [
    {"name": n, "inputSchema": SCHEMA} for n in NAMES.split()
]
paired = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def say(number, text):
    send(id=number, result={"content": [{"type": "text", "text": text}]})


def call(number, name, arguments):
    if "CALLS" in os.environ:
        with Path(os.environ["CALLS"]).open("a") as calls:
            print(json.dumps([name, arguments]), file=calls)
    match name:
        case "echo":
            say(number, arguments.get("text", ""))
        case "reply":
            send(id=number, result=arguments)
        case "error":
            send(id=number, error=arguments)
        case "about":
            say(number, json.dumps({"pid": os.getpid(), "cwd": str(Path.cwd()), "env": dict(os.environ)}))
        case "crash":
            os._exit(3)
        case "hang":
            pass
        case "pair":  # Answers only once a second call has come.
            paired.append(number)
            for each in paired if len(paired) == 2 else ():
                say(each, "together")
        case "print":
            print(arguments["text"], file=getattr(sys, arguments["to"]), flush=True)
            say(number, "printed")
        case "flood":
            while True:
                sys.stdout.write(arguments["text"] * 1000)
        case "grow":
            tools.append({"name": "grown", "inputSchema": SCHEMA})
            send(method="notifications/tools/list_changed")
            say(number, "done")
        case "ask":
            send(id="question", **arguments)
            say(number, sys.stdin.readline())
        case "spawn":  # From here on, only SIGKILL ends it or its child.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            say(number, json.dumps([os.getpid(), subprocess.Popen(["sleep", "100"]).pid]))
            time.sleep(100)
        case _:
            say(number, name)


for line in sys.stdin:
    match json.loads(line):
        case _ if QUIRK == "silent":
            pass
        case _ if QUIRK == "junk":
            print("Hello!", flush=True)
        case {"method": "initialize", "id": number}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plain", "version": "1"}}
            send(id=number, result={"protocolVersion": "2025-06-18", **about})
        case {"method": "tools/list", "id": number} as request:
            start = int(request.get("params", {}).get("cursor", 0))
            more = {"nextCursor": str(start + 5)} if start + 5 < len(tools) or QUIRK == "endless" else {}
            send(id=number, result={"tools": tools[start : start + 5], **more})
        case {"method": "tools/call", "id": number, "params": params}:
            call(number, params["name"], params.get("arguments", {}))
        case {"method": _, "id": number}:
            if QUIRK == "strict":
                sys.exit("expected the handshake")
            send(id=number, error={"code": -32601, "message": "Method not found"})
