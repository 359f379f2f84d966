#!/bin/sh
# Copies one artifact into the current folder, on an agent. It prints "OK path" or "CODE text".
# Jenkins traces a script that has no first line like this one's, and the trace would show the URL.
set -u
url=$VARROA_COPY_URL target=$VARROA_COPY_TARGET
unset VARROA_COPY_URL CDPATH

answer() {
	printf '%s %s' "$1" "$2"
	exit 0
}
outside() { answer INVALID_ARGUMENT "the target $VARROA_COPY_TARGET $1; give a path within the current folder"; }

command -v curl >/dev/null || answer NOT_CONFIGURED 'the agent has no curl'
if command -v sha256sum >/dev/null; then
	digest() { sha256sum; }
elif command -v shasum >/dev/null; then
	digest() { shasum -a 256; }
else
	answer NOT_CONFIGURED 'the agent has neither sha256sum nor shasum'
fi

case $target in "$PWD" | "$PWD"/*) target=.${target#"$PWD"} ;; esac
case $target in /*) outside 'is elsewhere' ;; esac
case /$target/ in */../*) outside 'has ".."' ;; esac
if [ -d "./$target" ] || [ "${target%/}" != "$target" ]; then
	target=$target/${VARROA_COPY_PATH##*/}
fi

# One folder at a time, so that no link is followed and nothing is made beyond one.
made=
while [ "${target#*/}" != "$target" ]; do
	part=${target%%/*} target=${target#*/}
	case $part in '' | .) continue ;; esac
	[ -L "./$part" ] && outside 'leads through a link'
	mkdir -p "./$part" 2>/dev/null && cd -P "./$part" || answer INVALID_ARGUMENT "cannot make the folder $made$part"
	made=$made$part/
done
[ -L "./$target" ] && outside 'is a link'
[ -d "./$target" ] && answer INVALID_ARGUMENT "$made$target is a folder"

partial=./.varroa-$VARROA_COPY_ID
trap 'rm -f "$partial"' EXIT
trap 'exit 143' HUP INT TERM
(set -C && : >"$partial") 2>/dev/null || answer INVALID_ARGUMENT "cannot write in the folder ./$made"

changed() { answer INTERNAL "the stored file is not the one that was recorded as $VARROA_COPY_PATH: $1"; }
# On standard input, the URL is in no list of processes. The bound leaves room for an error's page.
said=$(printf 'url = "%s"\n' "$url" | curl --disable --config - --globoff --path-as-is --proto =http,https --silent --show-error --write-out '%{http_code}' \
	--retry 3 --connect-timeout 30 --speed-limit 1 --speed-time 60 --max-filesize $((VARROA_COPY_SIZE + 65536)) --output "$partial" 2>&1)
ended=$? problem=${said%???}
status=${said#"$problem"}
case $ended in
0) ;;
63) changed "it has more than $VARROA_COPY_SIZE bytes" ;;
*) answer UNAVAILABLE "the agent could not fetch $VARROA_COPY_PATH from the blob endpoint: $problem" ;;
esac

# The mite's own copy has the same rules. Only S3's code is shown, since the rest of its page may quote the URL.
if [ "$status" != 200 ]; then
	code=$(sed -n 's|.*<Code>\([A-Za-z]\{1,64\}\)</Code>.*|\1|p' "$partial" | head -n 1)
	refused="the blob endpoint answered $status${code:+ ($code)}"
	grep -q '<Message>Request has expired' "$partial" && status=expired
	case $status/$code in
	5??/* | 408/* | 429/* | expired/*) answer UNAVAILABLE "cannot fetch the artifact $VARROA_COPY_PATH: $refused" ;;
	*/InvalidAccessKeyId | */SignatureDoesNotMatch) ;;
	403/* | 404/*) answer NOT_FOUND "the artifact $VARROA_COPY_PATH has expired or was deleted, or the recorder's keys may not read it: $refused" ;;
	esac
	answer NOT_CONFIGURED "cannot fetch the artifact $VARROA_COPY_PATH; check the recorder's --blobs-* flags and keys: $refused"
fi
[ $(($(wc -c <"$partial"))) -eq "$VARROA_COPY_SIZE" ] || changed "it does not have $VARROA_COPY_SIZE bytes"
sum=$(digest <"$partial")
[ "${sum%% *}" = "$VARROA_COPY_SHA256" ] || changed "its SHA-256 is ${sum%% *}, not $VARROA_COPY_SHA256"
mv -f "$partial" "./$target" || answer INVALID_ARGUMENT "cannot replace $made$target"
answer OK "$made$target"
