FROM python:3.13-slim

WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY engine engine
COPY oscweb oscweb
COPY templates templates
COPY static static
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home --uid 1000 oscweb \
    && install -d -o oscweb -g oscweb -m 700 /data

USER oscweb
WORKDIR /home/oscweb
ENV OSCWEB_DATA_DIR=/data PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8000
CMD ["oscweb", "up", "--host", "0.0.0.0"]
