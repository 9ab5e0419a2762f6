import type { Command } from "commander";
import { describeNodeKey, readNodeKey } from "../../net/node-key.js";
import { asAction, defineCommand } from "../define-command.js";
import { formatFields, type Report } from "../format-report.js";

interface NodeKeyFlags {
  readonly address?: string;
  readonly create?: boolean;
}

async function describe(path: string, { address, create }: NodeKeyFlags): Promise<Report> {
  const entry = await describeNodeKey(await readNodeKey(path, { create }), address);
  const { peerId, enr, multiaddr } = entry;
  const fields = { "peer id": peerId, ...(multiaddr && { multiaddr, "nodes.yaml": `- ${enr}` }) };
  return { json: entry, text: formatFields(fields) };
}

export function addNodeKey(program: Command): void {
  defineCommand(program, {
    usage: "node-key <FILE>",
    summary: "show the peer id of a node key, and its entry for a nodes.yaml",
    example: "node-key node.key --create --address /ip4/127.0.0.1/udp/9000/quic-v1",
  })
    .option("--address <MULTIADDR>", "where peers can dial the node")
    .option("--create", "make the key if the file does not exist")
    .action(asAction(describe));
}
