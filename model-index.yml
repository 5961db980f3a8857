Import:
  - configs/super_mamba/metafile.yml
  - configs/soar/metafile.yml
