// Plays the sound of one microphone of a replay.

import { $, keepList, playback } from "../page.js";

const BUFFER_S = 0.15; // covers the uneven arrival of blocks
const MAX_BUFFER_S = 1;

const { sound } = $("#replay").elements;

let context = null;
let nextStartS = 0;

export const chosenSound = () => sound.value;

export function offerSound({ microphones }) {
  const nameOf = (name) => (microphones.length > 1 ? name : "On");
  const choices = microphones.map(({ name, topic }) => ({ text: nameOf(name), topic }));
  keepList(sound, [{ text: "Off", topic: "" }, ...choices], ({ text, topic }) => new Option(text, topic), "topic");
  sound.parentElement.hidden = !microphones.length;
}

export function playSound({ rate_hz, pcm }) {
  if (!context || playback.isPaused || !playback.rate) return; // a rate of 0 means as fast as possible
  const bytes = Uint8Array.from(atob(pcm), (character) => character.charCodeAt(0));
  const samples = Float32Array.from(new Int16Array(bytes.buffer), (sample) => sample / 32768);
  if (context.sampleRate !== rate_hz) openContext(rate_hz); // blocks that are resampled one by one click
  if (nextStartS < context.currentTime) nextStartS = context.currentTime + BUFFER_S;
  if (nextStartS > context.currentTime + MAX_BUFFER_S) return;
  const buffer = new AudioBuffer({ length: samples.length, sampleRate: rate_hz });
  buffer.copyToChannel(samples, 0);
  const source = new AudioBufferSourceNode(context, { buffer, playbackRate: playback.rate });
  source.connect(context.destination);
  source.start(nextStartS);
  nextStartS += buffer.duration / playback.rate;
}

function openContext(sampleRate) {
  context?.close();
  context = sound.value ? new AudioContext({ sampleRate }) : null;
  nextStartS = 0;
}

// A browser allows sound only after the user has asked for it.
sound.addEventListener("change", () => openContext());
