// Prints a line for each message of a topic, until the run ends. It follows docs/reference/wire.md.
//
//     npm install
//     node subscribe.js [TOPIC] [ENDPOINT]

import { decode } from "@msgpack/msgpack";
import { Subscriber } from "zeromq";

const [topic = "fused/image", endpoint = "tcp://127.0.0.1:7600"] = process.argv.slice(2);
const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, int16: Int16Array, float32: Float32Array };
const unpack = (bytes) => decode(bytes, { useBigInt64: true });

function mean(payload, dtype) {
  const samples = new ARRAYS[dtype](new Uint8Array(payload).buffer); // the copy is aligned
  return samples.reduce((sum, sample) => sum + sample, 0) / samples.length;
}

const socket = new Subscriber();
socket.connect(endpoint);
socket.subscribe(topic, "node/directory");

for await (const [name, packedHeader, payload] of socket) {
  const header = unpack(packedHeader);
  if (header.v !== 1) continue;
  const content = header.dtype ? { mean: mean(payload, header.dtype) } : { data: unpack(payload) };
  if (name.toString() === topic) {
    const bigIntsAsText = (_, value) => (typeof value === "bigint" ? String(value) : value);
    console.log(JSON.stringify({ ...header, ...content }, bigIntsAsText));
  } else if (content.data.finished) {
    break;
  }
}
socket.close();
