FROM python:3.13.11-slim-trixie

RUN useradd --uid 10001 --create-home perdure

RUN --mount=type=bind,target=/source,rw \
    --mount=type=cache,target=/root/.cache/pip \
    pip install --root-user-action=ignore -c /source/constraints.txt /source

# Docker's default profile forbids the namespaces that bubblewrap needs. Monty needs none.
ENV PERDURE_SANDBOX=monty PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/perdure
EXPOSE 8000
CMD ["perdure", "worker"]
