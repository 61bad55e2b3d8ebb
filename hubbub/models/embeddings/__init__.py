"""Backends for requests that embed: each entry is a text, and the reply lists their vectors."""
