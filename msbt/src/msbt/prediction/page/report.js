"use strict";
// Names and captions enter the page only as text nodes, never as markup.

const $ = (id) => document.getElementById(id);
const videos = JSON.parse($("data").textContent);
const player = $("player");
const TITLES = { blend: "Blend", fused: "Fused", text: "Text", activity: "Activity" };

let video = null; // the one on show
let clip = null; // the file in the player: all of the video, or a part
let now = 0; // seconds into the video, or snippets if its times are not known

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function shape(tag, attributes) {
  const node = document.createElementNS($("plot").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function shaded(className, share, ...children) {
  const node = element("span", className, ...children);
  node.style.setProperty("--share", share);
  return node;
}

const picture = (src) => Object.assign(new Image(), { loading: "lazy", alt: "", draggable: false, src });
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (events) => `${events.length || "no"} event${events.length === 1 ? "" : "s"}`;
const labelled = ({ label }) => (label === null ? [] : [`labelled ${label ? "abnormal" : "normal"}`]);

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  const minutes = Math.floor(tenths / 600);
  const rest = ((tenths % 600) / 10).toFixed(1).padStart(4, "0");
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

const place = (at) => (video.timed ? clock(at) : String(Math.round(at * 100) / 100));

function drawTimeline() {
  const { threshold } = video;
  const x = (at) => (1000 * at) / video.length;
  const y = (score) => 90 - 88 * score; // the ground truth lies below 0
  const band = (name, start, end, top, height) =>
    shape("rect", { class: name, x: x(start), width: Math.max(x(end - start), 1), y: top, height });
  const steps = (values) =>
    values.map((value, i) => {
      const end = video.starts[i + 1] ?? video.length;
      return `${x(video.starts[i])},${y(value)} ${x(end)},${y(value)}`;
    });
  $("plot").replaceChildren(
    ...video.events.map((event) => band("event", event.start, event.end, 0, 92)),
    ...(video.truth ?? []).map(([start, end]) => band("truth", start, end, 94, 6)),
    shape("polyline", { class: "threshold", points: `0,${y(threshold)} 1000,${y(threshold)}` }),
    ...["activity", "text", "fused", "blend"]
      .filter((name) => name in video.curves)
      .map((name) => shape("polyline", { class: name, points: steps(video.curves[name]).join(" ") })),
  );
  $("strip").hidden = !video.strip.length;
  $("strip").replaceChildren(...video.strip.map(picture));
  $("ticks").replaceChildren(
    ...[0, 1, 2, 3, 4].map((i) => element("span", "", place((video.length * i) / 4))),
  );
  $("timeline").ariaValueMax = video.length;
}

function keyFrame(src, box) {
  const frame = element("span", "frame", picture(src));
  if (box) {
    const [left, top, width, height] = box.map((share) => `${100 * share}%`);
    Object.assign(frame.appendChild(element("span", "box")).style, { left, top, width, height });
  }
  return frame;
}

function eventCard(event, i) {
  const most = Math.max(1e-9, ...event.words.map(([, share]) => share));
  const words = event.words.flatMap(([text, share]) => [
    Object.assign(shaded("word", share / most, text), { title: `Share: ${percent(share)}` }),
    " ",
  ]);
  const shares = event.modalities.flatMap(([name, share]) => [
    element("span", "", name),
    shaded("bar", share),
    element("span", "", percent(share)),
  ]);
  const card = element(
    "button",
    "",
    video.peaks[i] ? keyFrame(video.peaks[i], event.box) : "",
    event.kind ? element("b", "kind", event.kind) : "",
    element("b", "", `${video.timed ? "" : "Snippets "}${place(event.start)} to ${place(event.end)}`),
    element("span", "quiet", ` peak ${event.score.toFixed(2)}`),
    element("span", "words", ...(words.length ? words : [event.caption ?? ""])),
    element("span", "shares quiet", ...shares),
  );
  card.onclick = () => {
    seek(event.start);
    if (clip) player.play().catch(() => {}); // a later seek may overtake it
  };
  return element("li", "", card);
}

function showMoment(at) {
  now = at;
  $("cursor").style.left = `${(100 * now) / video.length}%`;
  $("timeline").ariaValueNow = now;
  const point = Math.max(video.starts.findLastIndex((start) => start <= now), 0);
  const spoken = video.captions.filter(([start, end]) => start <= now && now < end);
  $("caption").textContent = spoken.map(([, , text]) => text).join(" ");
  $("legend").replaceChildren(
    ...Object.entries(video.curves).map(([name, values]) =>
      element("li", name, `${TITLES[name]} ${values[point].toFixed(2)}`),
    ),
    element("li", "threshold", `Threshold ${video.threshold.toFixed(2)}`),
    ...(video.truth?.length ? [element("li", "truth", "Ground truth")] : []),
  );
}

function showPlayer(problem) {
  player.hidden = Boolean(problem);
  $("absent").textContent = problem;
}

function seek(time) {
  const at = Math.min(Math.max(time, 0), video.length);
  const wanted = video.clips.find(({ start, end }) => start <= at && at <= end) ?? null;
  if (wanted && wanted !== clip) player.src = wanted.src;
  clip = wanted;
  if (clip) player.currentTime = at - clip.start;
  else player.pause();
  if (!clip || !player.error) showPlayer(clip ? "" : "This video's footage is kept only around events.");
  showMoment(at);
}

function show() {
  const index = videos[Number(location.hash.slice(1)) - 1] ? Number(location.hash.slice(1)) - 1 : 0;
  video = videos[index];
  rows.forEach((row, i) => (row.firstChild.ariaCurrent = i === index ? "true" : null));
  document.querySelector("main").classList.toggle("bare", !video.clips.length);
  document.querySelector("main").classList.toggle("mute", !video.captions.length);
  $("name").textContent = video.name;
  const length = video.timed ? clock(video.length) : `${video.length} snippets, times not known`;
  $("facts").textContent = [length, counted(video.events), ...labelled(video)].join(" · ");
  $("events").replaceChildren(...video.events.map(eventCard));
  if (!video.events.length) $("events").append(element("li", "quiet", "No score is above the threshold."));
  drawTimeline();
  const worst = video.events.reduce((a, b) => (b.score > a.score ? b : a), video.events[0]);
  seek(worst?.peak ?? 0);
}

const rows = videos.map((item, i) => {
  const button = element(
    "button",
    "",
    element("span", "name", item.name),
    element("b", item.events.length ? "alarm" : "", item.score.toFixed(2)),
    element("span", "quiet", [counted(item.events), ...labelled(item)].join(" · ")),
  );
  button.title = item.name;
  button.onclick = () => (location.hash = i + 1);
  return $("videos").appendChild(element("li", "", button));
});

$("filter").oninput = ({ target }) => {
  const holds = (text) => text.toLowerCase().includes(target.value.toLowerCase());
  videos.forEach(({ name, captions, events }, i) => {
    const told = events.flatMap(({ kind, caption }) => [kind ?? "", caption ?? ""]);
    rows[i].hidden = ![name, ...captions.map(([, , text]) => text), ...told].some(holds);
  });
};
$("timeline").onclick = ({ clientX }) => {
  const { left, width } = $("timeline").getBoundingClientRect();
  seek(((clientX - left) / width) * video.length);
};
$("timeline").onkeydown = ({ key }) => {
  const way = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (way) seek(now + way * Math.max(1, video.length / 200));
};
player.ontimeupdate = () => clip && player.readyState && showMoment(clip.start + player.currentTime);
player.onerror = () => showPlayer("The footage does not load. Keep report_files beside this page.");
window.onhashchange = show;
show();
