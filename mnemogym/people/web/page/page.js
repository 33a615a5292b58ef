// Shows the step that the server says is due, and reports what the person did. It knows no task.
// Text enters the page only as textContent, so that it stays text.

const $ = (id) => document.getElementById(id);
const frame = () => new Promise(requestAnimationFrame);
const SIDES = { ArrowLeft: 0, ArrowRight: 1 };
const KEYS = "123456789abcdefg"; // for more than two options
const GO_BACK = "go back to where you were invited, and cancel or return the study there.";

/** Ends the session with a page of text, and perhaps a link. */
class Stop extends Error {
  constructor(title, text, url) {
    super(text);
    Object.assign(this, { title, url });
  }
}

/** Thank someone who does not take part, and say what they should do now. */
function turnAway(title, why, url) {
  const next = url ? "Please follow this link to return the study." : `If you were recruited, please ${GO_BACK}`;
  return new Stop(title, `${why} Nothing about you was stored.\n\n${next}`, url);
}

let about; // how the experiment is presented
let query = location.search; // names the person to the server
let lostFocus = false; // since the last step
let paused = false;
let stopped = false;

// The server

function send(path, body, more) {
  const headers = { "Content-Type": "application/json" };
  const request = { method: "POST", headers, body: JSON.stringify(body), ...more };
  return fetch(`api/${path}${query}`, request);
}

function showDelay(why) {
  Object.assign($("offline"), { textContent: `${why} Please keep this page open.`, hidden: stopped });
}

/** Ask until there is a reply. Asking twice is safe: the server counts a step once. */
async function post(path, body = {}) {
  const slow = setTimeout(() => $("offline").hidden && showDelay("Waiting for the server."), 2000);
  try {
    for (let tries = 0; ; tries++) {
      const signal = AbortSignal.timeout?.(Math.min(5000 * (tries + 1), 30000));
      const reply = await send(path, body, { signal }).catch(() => null);
      const content = await reply?.json().catch(() => null);
      if (content && reply.ok) return { ...content, retried: tries > 0 };
      if (content?.full) throw turnAway("This study is full", "Thank you for your interest, but all places are taken.", content.return_url);
      if (content && reply.status !== 429 && reply.status < 500) throw new Stop("Sorry", content.message);
      paused = true;
      showDelay(reply?.status === 507 && content ? `${content.message} We keep trying.` : "Reconnecting.");
      await new Promise((go) => setTimeout(go, Math.min(250 * 2 ** tries, 4000)));
    }
  } finally {
    clearTimeout(slow);
    $("offline").hidden = true;
  }
}

/** Read a kept value or, given one, replace it. A browser may deny us storage. */
function kept(storage, name, value) {
  try {
    const key = `mnemogym ${location.pathname} ${name}`;
    if (value === undefined) return JSON.parse(window[storage].getItem(key));
    window[storage].setItem(key, JSON.stringify(value));
  } catch {
    return null;
  }
}

// The answer whose feedback has not been shown yet. A reload sends it again.
const pending = (value) => kept("sessionStorage", query, value);

// Time and input

/** Wait while the page is on the screen. A hidden tab gets no frames, so nothing passes unseen. */
async function stay(seconds) {
  for (let left = 1000 * seconds, last = performance.now(); left > 8; ) {
    const now = await frame();
    left -= Math.min(now - last, 250);
    last = now;
  }
}

/** Milliseconds of a guard against slips. A pace of 0 is for scripts, and has none. */
const guard = (milliseconds) => (about?.pace === 0 ? 0 : milliseconds);

// A held key repeats. Remote desktops and some keyboards do not mark the repeats, and may put a
// release before each, so a key counts only if it has been up for a moment.
const lastMoved = new Map();
const repeats = new WeakSet();
for (const type of ["keydown", "keyup"]) {
  const watch = (event) => {
    const last = lastMoved.get(event.code);
    const soon = last && event.timeStamp - last.timeStamp < Math.max(guard(100), 10);
    if (event.repeat || soon || last?.type === "keydown") repeats.add(event);
    if (event.isTrusted) lastMoved.set(event.code, event);
  };
  addEventListener(type, watch, { capture: true });
}
addEventListener("blur", () => lastMoved.clear()); // its release may go to another window

/** Resolve with the first event that `read` gives a value for, unless it came too early. */
function input(since, tooEarly, read) {
  return new Promise((resolve) => {
    const listening = new AbortController();
    const listen = (event) => {
      const modified = event.altKey || event.ctrlKey || event.metaKey;
      if (event.timeStamp < since + tooEarly || repeats.has(event) || modified || event.button > 0) return;
      const value = read(event);
      if (value === undefined) return;
      event.preventDefault();
      listening.abort();
      resolve({ value, seconds: (event.timeStamp - since) / 1000 });
    };
    for (const type of ["keydown", "pointerdown", "click"]) {
      addEventListener(type, listen, { signal: listening.signal });
    }
  });
}

// Screens

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function display(id) {
  $("notice").hidden = id !== "notice";
  $("trial").hidden = id !== "trial";
}

function showNotice(title, text, ...buttons) {
  $("title").textContent = title;
  const paragraphs = text.split(/\n\s*\n/).filter((part) => part.trim());
  $("text").replaceChildren(...paragraphs.map((part) => element("p", "", part.trim())));
  $("buttons").replaceChildren(...buttons);
  $("practice").hidden = true;
  display("notice");
  scrollTo(0, 0);
  $("title").focus({ preventScroll: true });
}

/** Show a page, and return the number of the button that they press. Enter presses a lone one. */
async function notice(title, text, ...labels) {
  const buttons = labels.map((label, index) => element("button", index ? "" : "main", label));
  showNotice(title, text, ...buttons);
  // What comes at once, or as the second half of a double click, was meant for the page before.
  const pressed = await input(performance.now(), guard(500), ({ type, target, key, detail }) => {
    if (type === "click" && detail < 2 && buttons.includes(target)) return buttons.indexOf(target);
    if (buttons.length === 1 && key === "Enter") return 0;
  });
  buttons.forEach((button) => (button.disabled = true));
  await stay(guard(500) / 1000); // nor may a double click answer the question that follows
  return pressed.value;
}

function showEnd(title, text, url, label, ...buttons) {
  const link = url ? [Object.assign(element("a", "main", label), { href: url })] : [];
  showNotice(title, text, ...link, ...buttons);
}

/** Make a tile's element. Its picture is decoded now, so that it appears within one frame. */
async function tile(content, className = "") {
  if (!content) return null;
  if (!content.image) return element("div", `tile words ${className}`, content.text);
  const image = Object.assign(new Image(), { src: content.image, alt: "Picture" });
  await image.decode().catch(() => {});
  return element("div", `tile picture ${className}`, image);
}

const symbol = (screen) => element("span", "arrow", screen.symbol);

function option(content, index) {
  if (about.ratings) return element("div", "option", content);
  const key = (about.n_options > 2 ? KEYS.toUpperCase() : "←→")[index];
  const button = element("button", "option", content, element("kbd", "", key));
  button.dataset.index = index;
  return button;
}

function arrangeOptions() {
  const rows = Math.ceil(about.n_options / (innerWidth < 600 ? 4 : 8));
  $("options").classList.toggle("many", about.n_options > 2);
  $("options").style.setProperty("--rows", rows);
  $("options").style.setProperty("--columns", Math.ceil(about.n_options / rows));
}

/** Show a step, and return the time of the frame in which it reaches the screen. */
async function showStep({ step, steps, screen }) {
  const [stimulus, feedback, ...options] = await Promise.all([
    tile(screen.stimulus),
    tile(screen.feedback, "feedback"),
    ...(screen.options ?? []).map((content) => tile(content)),
  ]);
  await frame();
  if (stopped) await new Promise(() => {});
  $("prompt").textContent = screen.prompt;
  const stage = [stimulus, stimulus && feedback && symbol(screen), feedback];
  $("stage").replaceChildren(...stage.filter(Boolean));
  $("outcome").replaceChildren();
  $("options").replaceChildren(...options.map(option));
  arrangeOptions();
  Object.assign($("rating"), { hidden: !(about.ratings && options.length), className: "untouched" });
  $("hint").textContent = "";
  Object.assign($("slider"), { value: 50, disabled: false });
  Object.assign($("progress"), { max: steps, value: Math.max(step, 0), hidden: false });
  $("practice").hidden = step >= 0;
  $("trial").className = "";
  $("trial").dataset.step = step;
  display("trial");
  if (!$("rating").hidden) $("slider").focus();
  // What a frame's callback draws is shown as the next frame begins.
  return frame();
}

async function ask(since) {
  $("trial").classList.add("asking");
  // Nobody answers a question within a tenth of a second of seeing it.
  const { value, seconds } = await input(since, guard(100), about.ratings ? readRating : readChoice);
  $("trial").classList.remove("asking");
  mark(value);
  return { answer: value, response_time: seconds };
}

function readChoice(event) {
  if (event.type === "keydown") {
    if (about.n_options === 2) return SIDES[event.key];
    // A digit is known by its place, as some keyboards need Shift for it.
    const key = event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1] ?? event.key.toLowerCase();
    const index = [...KEYS].indexOf(key);
    return index >= 0 && index < about.n_options ? index : undefined;
  }
  // A finger or a mouse counts as it goes down. A click without one is a keyboard's or a reader's.
  const index = event.target.closest?.(".option")?.dataset.index;
  if (index && (event.type === "pointerdown" || event.detail === 0)) return Number(index);
}

function readRating(event) {
  const confirms = event.key === "Enter" || (event.type === "click" && event.target === $("confirm"));
  const untouched = $("rating").className === "untouched";
  if (confirms && !untouched) return $("slider").value / 100;
  if (confirms || event.target.closest?.(".option")) $("hint").textContent = "Please answer with the slider.";
  if (event.key in SIDES) $("slider").focus();
}

function sliderTouched() {
  $("rating").className = "";
  $("hint").textContent = "";
}

$("slider").addEventListener("input", sliderTouched);
$("slider").addEventListener("pointerdown", ({ clientX, target }) => {
  if (target.disabled) return;
  // Some phones move the knob only by a drag, and would keep the middle after a tap on the track.
  const { left, width } = target.getBoundingClientRect();
  const knob = 2 * parseFloat(getComputedStyle(document.documentElement).fontSize);
  const offset = clientX - left - knob / 2 - (target.value / 100) * (width - knob);
  if (Math.abs(offset) > knob / 2) target.value = Number(target.value) + (100 * offset) / (width - knob);
  sliderTouched();
});

function mark(answer) {
  if (!about.ratings) return [...$("options").children].forEach((o, i) => o.classList.toggle("chosen", i === answer));
  Object.assign($("slider"), { value: 100 * answer, disabled: true });
  sliderTouched();
}

async function showFeedback({ answer, feedback }, screen) {
  // Feedback that only repeats an option could be taken for an echo of their own choice.
  const named = [...document.querySelectorAll(".option .words")].some((o) => o.textContent === feedback?.text);
  const shown = await tile(feedback, named ? "feedback named" : "feedback");
  await frame();
  mark(answer);
  const card = document.querySelector(".chosen .picture");
  if (feedback?.image && card) card.replaceWith(shown); // as a card is turned over
  else if (feedback?.image) $("stage").append(symbol(screen), shown);
  else if (shown) $("outcome").append(shown);
  // With nothing to read, an answer needs only to be acknowledged.
  await stay(shown ? about.pace : about.pace / 4);
}

async function gap() {
  await frame();
  $("trial").classList.add("blank");
  await stay(about.pace / 8);
}

// The session

function controls() {
  const last = KEYS[about.n_options - 1].toUpperCase();
  const keys = about.n_options > 2 ? `the key that is shown under your answer (1 to ${last})` : "the left or right arrow key";
  const how = about.ratings
    ? "To answer, move the slider towards what you prefer, by touch, mouse or the arrow keys. " +
      "The farther you move it, the stronger your preference. If you have none, tap its middle. " +
      "Then press Confirm or Enter."
    : `To answer, press ${keys}, or click or tap your answer.`;
  return about.stoppable ? `${how} Escape stops, and keeps your answers.` : how;
}

/** Take one step, and return the state after it. */
async function takeStep(state) {
  const { step, screen } = state;
  const since = await showStep(state);
  const given = screen.options ? await ask(since) : await stay(about.pace);
  const response = { step, ...given, lost_focus: lostFocus, paused };
  lostFocus = !document.hasFocus();
  paused = false;
  if (given) pending({ state, response });
  const [reply] = await Promise.all([post("answer", response), given || gap()]);
  if (!reply.counted && !(reply.retried && reply.state.step === step + 1)) {
    pending(null);
    await notice("Open in another tab", "This session has gone on in another tab or window.", "Continue here");
    paused = true;
    return (await post("open")).state;
  }
  if (given) {
    await showFeedback(reply, screen);
    pending(null);
    await gap();
  }
  return reply.state;
}

const guestId = () => new URLSearchParams(query).get("id")?.match(/^guest-.*/)?.[0];

function setGuest(id) {
  const parameters = new URLSearchParams(query);
  if (id) parameters.set("id", id);
  else parameters.delete("id");
  query = parameters.size === 0 ? "" : `?${parameters}`;
}

/** Let the browser remember a guest who has begun, or forget one for the next person. */
function remember(id) {
  setGuest(id);
  kept("localStorage", "guest", id);
  history.replaceState(null, "", location.pathname + query);
}

/** Find out who this is. A link that names nobody gets a guest ID, which the browser keeps. */
async function open() {
  let reply = await post("open");
  if (reply.guest) {
    setGuest(kept("localStorage", "guest") ?? reply.guest);
    reply = await post("open");
  }
  about = reply.about;
  if (!(guestId() && reply.state?.screen)) return reply;
  const text = "Someone began this study in this browser, and has not finished. Was that you?";
  if (!(await notice("Have you been here before?", text, "Yes, go on", "No, I am new"))) return reply;
  await post("leave");
  remember(null);
  return open();
}

/** Take a person through the first pages, and return the state in which they begin or go on. */
async function welcome() {
  const { state, ticket } = await open();
  if (state && !state.screen) return state;
  if (!state && about.consent && (await notice("Consent", about.consent, "I agree", "I do not agree"))) {
    send("leave", {}).catch(() => {});
    throw turnAway("Thank you", "You have chosen not to take part.", about.return_url);
  }
  const unshown = state && pending();
  const reply = unshown && (await post("answer", unshown.response));
  const back = state?.step > 0;
  const { screen } = reply?.state ?? state ?? {};
  const part = screen && !screen.announce ? screen.notice : "";
  const text = [about.instructions, part, controls()].join("\n\n");
  await notice(back ? "Welcome back" : "Instructions", text, back ? "Continue" : "Begin");
  paused = Boolean(state); // they may have seen even the first question
  if (reply?.feedback) {
    await showStep(unshown.state);
    await showFeedback(reply, unshown.state.screen);
  }
  pending(null);
  if (guestId()) remember(guestId());
  return (await (state ? post("open") : post("start", { ticket }))).state;
}

/** Show whatever page comes before a step, and return whether there was one. */
async function pageBefore({ step, steps, screen }, practised, tired) {
  if (practised) {
    const text = [about.instructions, screen.notice, "The experiment starts now."].join("\n\n");
    await notice("That was the practice", text, "Start");
  } else if (screen.announce) {
    await notice(step < 0 ? "Practice" : step ? "Next part" : "First part", screen.notice, "Continue");
  } else if (tired && screen.pausable) {
    const done = `${about.may_end_early ? "at least " : ""}${Math.round((100 * step) / steps)}%`;
    await notice("Take a short break", `You have done ${done}. Go on when you are ready.`, "Continue");
    paused = true;
  } else return false;
  return true;
}

async function run() {
  let state = await welcome();
  let [rested, practised] = [performance.now(), false];
  lostFocus = false;
  while (state.screen) {
    const tired = about.break_minutes && performance.now() - rested > 60000 * about.break_minutes;
    if (await pageBefore(state, practised, tired)) [lostFocus, rested] = [false, performance.now()];
    const { step } = state;
    state = await takeStep(state);
    practised = step < 0 && state.step === 0;
  }
  stopped = true;
  Object.assign($("progress"), { max: 1, value: 1 });
  const url = state.completion_url;
  const next = url ? "Please follow this link to complete the study." : "You can close this page.";
  const others = [];
  if (guestId()) {
    kept("localStorage", "guest", null); // the next person at this browser is someone else
    others.push(element("button", "", "Someone else wants to take part"));
    others[0].onclick = () => (remember(null), location.reload());
  }
  showEnd("Thank you", `That was all, and your answers are saved. ${next}`, url, "Complete the study", ...others);
}

addEventListener("blur", () => (lostFocus = true));
document.addEventListener("visibilitychange", () => (lostFocus ||= document.hidden));
addEventListener("pagehide", () => stopped || send("leave", {}, { keepalive: true }).catch(() => {}));
addEventListener("keydown", async (event) => {
  if (event.key !== "Escape" || !about?.stoppable || stopped) return;
  stopped = true;
  await post("leave", { stopped });
  showNotice("Stopped", "Your answers are saved, and the terminal says how to go on. You can close this page.");
});

run().catch((error) => {
  if (error instanceof Stop) return showEnd(error.title, error.message, error.url, "Return the study");
  showNotice("Something went wrong", "Your answers so far are saved. Please load the page again.");
  throw error;
});
