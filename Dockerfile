FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/ryvna && /opt/ryvna/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home ryvna && install -d -o ryvna -g ryvna -m 700 /data
COPY --from=build /opt/ryvna /opt/ryvna
ENV PATH=/opt/ryvna/bin:$PATH RYVNA_DATA_DIR=/data RYVNA_HOST=0.0.0.0
USER ryvna
VOLUME /data
EXPOSE 7986
ENTRYPOINT ["ryvna"]
CMD ["serve"]
